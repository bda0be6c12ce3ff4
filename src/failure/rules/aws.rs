//! AWS: the common errors of its APIs, the lists of EC2, S3, IAM, RDS and SQS, and the codes that its
//! SDKs retry.

use super::row::{Row, codes, words};
use crate::failure::Class::*;

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    // IAM takes a while to show a new role to other services.
    words("cannot be assumed, unable|authorized to assume, cannot|not assume, invalid principal, invalid iam instance profile, \
           unable to validate the following destination, role ... is invalid|not, has no associated iam")
        .always_mean(Dependency, "400 [MalformedPolicyDocument] Invalid principal in policy"),
    codes("OptInRequired SubscriptionRequiredException PendingVerification")
        .always_mean(Dependency, "403 [OptInRequired] You are not subscribed to this service."),
    words("quota for *policysize, maximum policy size")
        .always_mean(Invalid, "409 [LimitExceeded] Cannot exceed quota for PolicySize: 6144"),
    codes("EntityTooLarge EntityTooSmall PolicyLengthExceeded* PackedPolicyTooLarge KeyTooLong* MetadataTooLarge \
           FilterLimitExceeded TooManyEntriesInBatchRequest")
        .always_mean(Invalid, "400 [EntityTooLarge] Your proposed upload exceeds the maximum allowed size"),
    codes("PriorRequestNotComplete *DeletedRecently OperationAborted* TransactionInProgress* ConcurrentModification* \
           IDPCommunicationError EntityTemporarilyUnmodifiable")
        .always_mean(Transient, "400 [AWS.SimpleQueueService.QueueDeletedRecently] You must wait 60 seconds after deleting a queue"),
    codes("IdempotentInstanceTerminated").mean(Aftermath, "400 [IdempotentInstanceTerminated] The client token was used."),
    codes("KmsDisabled KmsInvalidState KMSKeyNotAccessible* InvalidTargetBucketForLogging DBSubnetGroupDoesNotCoverEnoughAZs NotSignedUp \
           InvalidVPCNetworkState* InvalidSubnet InvalidS3BucketFault")
        .mean(Dependency, "400 [KMSKeyNotAccessibleFault] The key is off."),
    codes("RequestLimitExceeded SlowDown *ThroughputExceeded* BandwidthLimitExceeded")
        .mean(Throttled, "503 [SlowDown] Please reduce your request rate."),
    codes("AuthFailure UnrecognizedClient* InvalidClientTokenId InvalidAccessKeyId InvalidIdentityToken RequestExpired \
           RequestTimeTooSkewed *Signature* Blocked AllAccessDisabled AccountProblem")
        .mean(Auth, "400 [UnrecognizedClientException] The security token included in the request is invalid."),
    codes("InsufficientFreeAddressesInSubnet MaxSpotInstanceCountExceeded UnfulfillableCapacity TooManyBuckets")
        .mean(Quota, "400 [InsufficientFreeAddressesInSubnet] The subnet has no room."),
    codes("DependencyViolation DeleteConflict *.Conflict QueueNameExists IdempotentParameterMismatch*")
        .suggest(Conflict, "400 [DependencyViolation] The vpc 'vpc-1' cannot go."),
    codes("*.Malformed *.Range InvalidParameterCombination* InvalidBucketName InvalidAttributeName InvalidAction \
           UnknownParameter *LocationConstraint* SerializationException MalformedXML")
        .suggest(Invalid, "400 [InvalidSubnet.Range] The CIDR is off."),
];
