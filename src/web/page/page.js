// Keeps the page fresh in place, and says so when it cannot.
"use strict";
const EVERY = 5000;
const TARGETS = "main :is(a, summary, [tabindex])";
const live = document.querySelector("#live");
const stale = document.querySelector("#stale");
let fresh = new Date();

/** @param {Element} element */
const nameOf = (element) => element.getAttribute("href") ?? element.closest("[id]")?.id ?? "";

/** @param {string} why */
function warn(why) {
  const text = `Stale: this is how it stood at ${fresh.toISOString().slice(11, 19)} UTC. ${why}`;
  if (stale.textContent !== text) stale.textContent = text;
}

/** The command that a click has selected, if that is all the selection. @returns {Element | undefined} */
function selectedCommand() {
  const selected = String(getSelection()).trim();
  return [...document.querySelectorAll("main .command")].find((one) => one.textContent === selected && getSelection().containsNode(one, true));
}

/** Keeps what is open, scrolled, selected and focused. @param {Element} next */
function swap(next) {
  const main = document.querySelector("main");
  const command = selectedCommand()?.textContent;
  const kept = [...main.querySelectorAll("details[id], .scroll[id]")].map(({ id, open, scrollLeft }) => ({ id, open, scrollLeft }));
  const name = nameOf(document.activeElement);
  const namesakes = () => [...document.querySelectorAll(TARGETS)].filter((one) => nameOf(one) === name);
  const focused = namesakes().indexOf(document.activeElement);
  const [x, y] = [scrollX, scrollY];
  main.replaceWith(next);
  for (const state of kept) Object.assign(document.getElementById(state.id) ?? {}, state);
  const same = [...next.querySelectorAll(".command")].find((one) => one.textContent === command);
  if (same) getSelection().selectAllChildren(same);
  namesakes()[focused]?.focus({ preventScroll: true });
  scrollTo(x, y);
}

/** A refresh would put back what the form had at first. @returns {boolean} */
function isFilterBeingEdited() {
  const form = document.querySelector("#filters");
  return form !== null && (form.contains(document.activeElement) || "edited" in form.dataset);
}

async function refresh() {
  if (!live.control.checked) return warn("Refreshing is off.");
  if (document.hidden) return warn("It is not refreshed in the background.");
  if (document.querySelector("main").contains(getSelection().anchorNode) && String(getSelection()) && !selectedCommand()) {
    return warn("It is not refreshed while text is selected.");
  }
  if (isFilterBeingEdited()) return warn("It is not refreshed while you edit its filter.");
  try {
    const reply = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(15000) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const refusal = page.querySelector("#refusal")?.textContent ?? `The answer was ${reply.status}.`;
    if (!reply.ok) return document.querySelector("#refusal") ? undefined : warn(refusal);
    swap(page.querySelector("main"));
    [document.title, fresh, stale.textContent] = [page.title, new Date(), ""];
  } catch {
    warn("The operator does not answer.");
  }
}

async function keepFresh() {
  for (;;) {
    await new Promise((wake) => {
      setTimeout(wake, EVERY);
      document.onvisibilitychange = live.control.onchange = wake;
    });
    await refresh();
  }
}

document.addEventListener("input", (event) => event.target.closest("#filters")?.setAttribute("data-edited", ""));
live.hidden = false;
keepFresh();
