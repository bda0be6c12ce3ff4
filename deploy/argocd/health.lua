-- Argo CD does not read kstatus. This works for any kind that kube-rearm manages.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end

local function holds(kind)
  return conditions[kind] ~= nil and conditions[kind].status == "True"
end

if conditions.Ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "The operator has not seen this generation yet." }
elseif holds("Paused") then
  return { status = "Suspended", message = conditions.Paused.message }
elseif holds("Stalled") then
  return { status = "Degraded", message = conditions.Stalled.message }
elseif holds("AwaitingApproval") then
  return { status = "Suspended", message = conditions.AwaitingApproval.message }
elseif holds("Ready") then
  return { status = "Healthy", message = "" }
end
return { status = "Progressing", message = conditions.Ready.message }
