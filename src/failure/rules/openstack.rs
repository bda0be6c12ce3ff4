//! OpenStack: the exceptions of neutron-lib, Nova, Cinder and Octavia.

use super::row::{Row, codes, words};
use crate::failure::Class::*;

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    words("vm_state error, current status is? error, status must be ... error")
        .always_mean(Aftermath, "409 Cannot reboot while instance is in vm_state error"),
    words("immutable and cannot be updated, task_state, pending_create|pending_update|pending_delete")
        .always_mean(Transient, "409 Load Balancer 1 is immutable and cannot be updated."),
    codes("OverlappingAllocationPools GatewayConflictWithAllocationPools InvalidQuotaValue HostRoutesExhausted DNSNameServersExhausted \
           InvalidCIDR InvalidAllocationPool OutOfBoundsAllocationPool")
        .mean(Invalid, "409 [GatewayConflictWithAllocationPools] Gateway ip 10.0.0.1 conflicts with allocation pool"),
    codes("IpAddressGenerationFailure* ExternalIpAddressExhausted NoNetworkAvailable SubnetAllocationError NoValidHost")
        .mean(Quota, "409 [IpAddressGenerationFailure] None left on network 1."),
    codes("overLimit").suggest(Quota, "413 [overLimit] No."),
    words("no valid host").mean(Quota, "500 No valid host was found."),
    codes("ExternalGatewayForFloatingIPNotFound").mean(Dependency, "404 [ExternalGatewayForFloatingIPNotFound] Not reachable."),
    words("invalid key_name|imageref|flavorref, invalid image|flavor ref|identifier")
        .mean(Dependency, "400 [badRequest] Invalid key_name provided."),
    words("multiple possible networks, unrecognized attribute*, cannot update read-only")
        .mean(Invalid, "409 Multiple possible networks found, use a Network ID to be more specific."),
];
