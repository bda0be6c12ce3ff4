//! Plain English, in codes and in messages. A noun alone is seldom enough, since it may name a field.

use super::row::{Row, codes, words};
use crate::failure::Class::*;

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    // Something else has to be set up first, however the refusal is dressed.
    words("replication delay, minutes|time ... propagat*, has not been used in project, not registered to use")
        .always_mean(Dependency, "403 Wait a few minutes for the action to propagate."),
    // Only the echo of an earlier failure.
    words("failed|terminal provisioning state, provisioning state is|of? failed, provisioningstate is|of? failed, \
           previous attempt|operation|deployment ... failed|unsuccessful, has no deployed releases, \
           in a|an|the? failed|error|*rollback_complete|*_failed state|status")
        .always_mean(Aftermath, "400 Stack a is in ROLLBACK_COMPLETE state and can not be updated."),
    words("field is immutable, field not declared in schema, bad key s")
        .always_mean(Invalid, "500 .spec.quota: field not declared in schema"),
    // A parser's own limit, which is nobody's quota.
    words("recursion limit, nesting|depth limit exceeded|reached").always_mean(Unknown, "500 recursion limit exceeded at line 1 column 900"),
    // Often sent as 429 or 409, but about one resource and not about the caller's rate.
    words("another|incompatible|conflicting|ongoing|pending _? operation|operations|event|action, operation ... in progress, \
           acquire ... lock, is re? initializing, in *in_progress state")
        .always_mean(Transient, "429 Cannot acquire exclusive lock to update this site."),
    words("per day, too many _ already issued, too many certificates, daily quota|limit ... exceeded|reached").always_mean(Quota, "429 Quota exceeded for 'Queries' per day"),

    codes("*throttl* *ratelimited *ratelimitexceeded* *ratelimitreached *ratelimiterror *ratelimitexception ratelimit \
           *rateexceeded* toomanyrequests* *concurrencyviolation*")
        .mean(Throttled, "400 [ThrottlingException] No."),
    words("too many requests|concurrent|operations|calls|attempts|tries, too many ... outstanding, simultaneous*, high rate, \
           rate limit|limits ... exceeded|reached|hit, exceed*|reached|hit|triggered ... rate limit|limits, rate limited, rate-limited, \
           rate exceeded, request rate, being|was|been|is|are throttled, throttling, slow down, too quickly|fast|frequent*, \
           exceed*|limit|quota ... per #? second|seconds|minute|minutes, retry in #")
        .mean(Throttled, "403 You have exceeded a secondary rate limit."),
    codes("*unauthenticated* *authorizationfail* *authorizationpermission* *authorizationerror* *authentication* *accessdenied* \
           *permissiondenied* *permissionsdenied notauthorized *notauthorizedexception *expiredtoken* *tokenexpired* *insufficientpermissions* *invalidcredentials* invalidapikey")
        .mean(Auth, "400 [ExpiredToken] No."),
    codes("*quotaexceed* *quotareached *overquota* *limitexceed* *limitreached* *maxnumber* *capacity *capacityexception *capacityfault \
           *insufficientquota* *quotasexceeded")
        .mean(Quota, "400 [VpcLimitExceeded] No."),

    // The request's own form is wrong, whatever its fields are called.
    words("must|should be _? between|one, must|should match|satisfy|conform|follow|consist|start|begin|end|contain, failed to satisfy constraint, \
           syntax error, error in your sql syntax, unknown|unrecognized|unrecognised|unexpected field|fields|parameter|property|attribute|argument|setting|keyword, \
           additional properties, error converting yaml, schema ... is incompatible, cannot unmarshal, not be deserialized, mutually exclusive, cannot query field, \
           exceed* the? max*|allowed _? length|size, length ... exceed*, exceed* ... characters")
        .mean(Invalid, "400 The rate limit must be between 1 and 100"),

    words("quota|quotas ... exceed*|reached|exhausted|met, exceed*|reached|over|insufficient|enough|out ... quota|quotas, quota of #, \
           limit|limits ... exceeded|reached, exceed*|reached|hit ... limit|limits, reached ... max*, max* ... reached|exceeded, maximum number of, \
           high demand, insufficient|enough|sufficient _? _? capacity|resources|addresses|ips|memory|cpu|space|storage|funds|balance|credit*, \
           out of _? capacity|resources|addresses|memory|space|stock, not have enough, no more _? ip|ips|addresses, pool|subnet|disk is full, \
           space exceeded, no space left, no|find free|available _? ip|ips|addresses|blocks|ranges|capacity, pool|range|space|addresses|capacity ... exhausted, \
           not allowed|available|supported in|for|on your subscription|account|plan, \
           upgrade your|to _? plan|account|subscription, billing ... disabled|enabled|required, payment required|method")
        .mean(Quota, "401 [Unauthorized] This region has a quota of 0 instances for your subscription."),
    codes("*unauthorized* *unauthorised*").mean(Auth, "400 [UnauthorizedOperation] No."),
    words("not authorized|authorised|authenticated|entitled to|for, unauthorized|unauthenticated, not have ... permission*|authorization|access|privilege*|rights, \
           permission|permissions|access ... denied, required|requires|missing|insufficient|need|needs|lacks|lack ... permission|permissions|privilege*, \
           have permission, disallowed by policy, org|organization policy, policy does not allow, requires authentication, \
           authentication|authorization|login failed|failure|required, token|credentials|session|password|key ... expired|revoked, \
           invalid|incorrect|wrong|expired _? credential*|token|apikey, invalid|incorrect api|access key, api key ... invalid|not, \
           token|credentials is|are invalid")
        .mean(Auth, "400 The client does not have authorization to perform this action"),

    words("status|state must be").mean(Dependency, "400 Volume status must be available, but the status is creating."),

    // Busy, or raced with another writer.
    codes("*concurren* preconditionfailed *timeout *timeoutexception *timedout *busy *retryable* *inprogress*")
        .mean(Transient, "400 [RequestTimeout] No."),
    words("concurrent* modif*|update*|change*|request*|operation*|policy, concurrently, in progress, been modified|changed, \
           being|currently created|updated|deleted|modified|provisioned|processed|creating|updating|deleting|modifying, in transition, \
           not in an|the? active|available|ready|running state, retry|wait after|in|for? #, try again after|in #, busy, \
           state|status is? pending|updating|modifying|deleting|creating|starting|stopping|provisioning, \
           pending|updating|modifying|deleting|creating|starting|stopping state|status, timed out, got|handshake|gateway|request|read|dial timeout, \
           timeout while|waiting|after|exceeded|expired, tcp ... timeout, deadline exceeded|has, no _? leader, is not open, leader changed, is sealed")
        .mean(Transient, "409 The object is being updated."),

    codes("*exists *existsexception *existsfault *already* *inuse* *duplicate* *overlap* *locked *notempty* *taken")
        .mean(Conflict, "400 [BucketAlreadyOwnedByYou] No."),
    words("already, in use, in-use, overlap*, conflict* with, dependent object*|resource*, has dependencies, depend on it, is being used|accessed, \
           not empty, is locked, deletion|termination protection, soft-deleted, soft deleted, still attached|associated|allocated|has|in|using|contains|referenced, \
           name ... exists|taken|unavailable, name is not available, exists with, must be unique|empty, duplicate key|entry|name, is used by")
        .mean(Conflict, "400 name: has already been taken"),

    codes("*notfound* *nosuch* *notexist* *nonexistent* *notready* *notprovisioned* *notattached* *notregistered* *notenabled*")
        .mean(Dependency, "400 [InvalidSubnetID.NotFound] No."),
    words("not exist|exists, not be? found, not|cannot find|locate, unable|failed to find|locate, no such, no ... found, non-existent|nonexistent, \
           please create|enable, not yet? been? ready|active|running|configured|enabled|attached|associated|reachable|verified|registered|installed|initialized, \
           not have an? associated|attached, require* a|an? subnet|subnets, not one of the available, propagat*, unable to validate|access, \
           must|should first? be set|created|enabled|configured|attached|verified|stopped|running before|first|to, must first, \
           must be in the|a|an? _ state|status, must be stopped|running|active|available|verified, \
           invalid _? _? role|profile|arn|kms|identifier|identifiers, not have ... configured|enabled, role|profile|principal|certificate|subnet|group _? _? is invalid")
        .mean(Dependency, "400 Scope 'workspace1' does not exist"),

    // In the wrong state for now.
    codes("*statefault *stateexception incorrect* invalidstate* *instancestate *clusterstate *resourcestate*")
        .mean(Transient, "400 [IncorrectInstanceState] No."),
    words("not in a|an|the? _? state, current|invalid|wrong|incorrect _? state|status, while it is, currently unavailable, currently not available, not currently available, \
           temporar*, try again later|shortly, please retry, retry later, service is? unavailable, be unavailable, under maintenance")
        .mean(Transient, "400 This backend is currently unavailable."),

    // The request's own form is wrong.
    codes("*malformed* *parse* *parsing* *syntax* missingparameter* missingrequired* missingproperty* missingattribute *immutable* \
           *outofrange* *donotmatch* methodnotallowed unsupportedmediatype")
        .mean(Invalid, "400 [MissingParameter] No."),
    words("malformed, cannot|not|to parse|deserialize|unmarshal|decode|convert, invalid _? _? format|json|syntax|character|characters|yaml, \
           not in? a|an? _ format, contains|contain invalid|illegal, too long|short|large|big|small, out of range, is immutable, \
           cannot be changed, only one ... allowed|specified, must not exceed|contain|appear|start|end, must be less|greater|smaller|larger|provided|specified, \
           not support http method, not a valid, field|parameter|property|attribute _? is required, either ... must|required")
        .mean(Invalid, "500 etcdserver: request is too large"),

    codes("*internal* *unavailable* *servererror* *servicefailure*").suggest(Transient, "400 [InternalError] No."),
    words("internal _? error, unexpected|unknown error, try again, something went wrong").suggest(Transient, "400 An unknown error occurred."),
    codes("*quota* *insufficient* toomany*").suggest(Quota, "400 [TooManyTargets] No."),
    codes("*forbidden*").suggest(Auth, "200 [FORBIDDEN] No."),
    words("cannot|unable ... delete|deleted|remove|removed, from|with|by an|the? existing, duplicate _ found").suggest(Conflict, "400 The default group cannot be deleted."),
    words("must|should|shall, invalid|illegal|unsupported|unrecognized|unrecognised|incompatible|incorrect|improper|ambiguous|deprecated|disallowed|reserved, \
           not a|an? valid|applicable|allowing|allowed|permitted|supported|acceptable|accepted|compatible|recognized|given|provided|specified|match|support|allow|accept|meet|satisfy, \
           required|requires|missing|mandatory, expected|expecting|unexpected, only, at least|most, no more than, no longer supported, valid values|range|options, \
           cannot|not be|have|contain|use|specify|set|exceed|include|mix|combine|change|modify|update, cannot ... both|together, \
           greater|less|larger|smaller|longer|shorter|lower|higher than, exceeds, blank|empty, unknown _, validation failed|error*, failed validation, \
           parse|parsing|compilation error, error parsing|converting, not one of, not available in")
        .suggest(Invalid, "400 label is required"),
    codes("invalid* *invalid *validation* illegal* unsupported* *notsupported* required BAD_USER_INPUT")
        .suggest(Invalid, "400 [InvalidParameterValue] Pick a colour."),
];
