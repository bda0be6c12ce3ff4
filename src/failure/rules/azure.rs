//! Azure: the common errors of Resource Manager and of deployments, and those of Compute, Network,
//! Storage and Entra.

use super::row::{Row, codes, words};
use crate::failure::Class::*;

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    codes("MissingSubscriptionRegistration SubscriptionNotRegistered* InvalidResourceReference *ReferencedResource* \
           ParentResource* MarketplacePurchaseEligibilityFailed")
        .always_mean(Dependency, "409 [MissingSubscriptionRegistration] The subscription is not registered to use namespace 'Microsoft.Sql'."),
    codes("DeploymentNameLengthLimitExceeded JobSizeExceeded").always_mean(Invalid, "400 [DeploymentNameLengthLimitExceeded] No."),
    codes("*OperationInProgress RetryableError* *Superseded* DeploymentActive* *BeingDeleted *BeingCreated NicReservedForAnotherVm OperationPreempted")
        .always_mean(Transient, "429 [RetryableErrorDueToAnotherOperation] Operation PutSubnet is updating the resource."),
    codes("*AllocationFailed Overconstrained* SkuNotAvailable SubnetIsFull ProvisioningDisabled RegionDoesNotAllowProvisioning")
        .mean(Quota, "409 [SkuNotAvailable] The requested size is currently not available in this location."),
    codes("RequestDisallowedBy* *DisabledSubscription SubscriptionDisabled Authorization_RequestDenied KeyBasedAuthenticationNotPermitted")
        .mean(Auth, "403 [RequestDisallowedByPolicy] Resource 'a' was disallowed."),
    words("aadsts*").suggest(Auth, "400 AADSTS700016: Application with this identifier was rejected."),
    codes("ScopeLocked *CannotBeDeleted* CannotDeleteResource *SoftDeleted* LeaseId* NameNotAvailable StorageAccountInAnotherResourceGroup")
        .mean(Conflict, "409 [ScopeLocked] The scope cannot perform delete operation."),
    codes("ConditionNotMet ServerBusy OSProvisioningTimedOut").mean(Transient, "412 [ConditionNotMet] The condition is not met."),
    codes("*ChangeNotAllowed InvalidRequestContent InvalidRequestFormat InvalidApiVersion* NoRegisteredProviderFound \
           LocationNotAvailableFor* LinkedInvalidPropertyId InvalidResourceName InvalidResourceType *NameInvalid NetcfgInvalidSubnet \
           NetcfgSubnetRangeOutsideVnet ReservedResourceName OutOfRangeInput InvalidCIDRNotation SecurityRuleInvalid* \
           PrivateIPAddressInReservedRange SubnetsNotInSameVnet LocationRequired")
        .mean(Invalid, "409 [PropertyChangeNotAllowed] Changing property 'osDisk.name' is not allowed."),
];
