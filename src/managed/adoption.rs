//! What the author allows to be adopted.

use std::{any::Any, fmt};

use crate::lifecycle::outside::Adoption;

/// The author's test, whose arguments are the kind's `Resource` and `Found`. Their types are erased, since to
/// name them would put a bound on `Managed` that every type around it would have to repeat.
type Test = Box<dyn Fn(&dyn Any, &dyn Any) -> bool + Send + Sync>;

/// Which resources an annotation may take over, of those that no object has made.
pub(super) enum AdoptionRule {
    None,
    Tested(Test),
    All,
}

impl AdoptionRule {
    pub fn tested<R: 'static, F: 'static>(test: impl Fn(&R, &F) -> bool + Send + Sync + 'static) -> Self {
        Self::Tested(Box::new(move |resource, found| {
            match (resource.downcast_ref::<R>(), found.downcast_ref::<F>()) {
                (Some(resource), Some(found)) => test(resource, found),
                // `Managed` passes only its own kind's types, and any other would be refused.
                _ => false,
            }
        }))
    }

    /// The rule without its test, as the machine takes it.
    pub fn setting(&self) -> Adoption {
        match self {
            Self::None => Adoption::None,
            Self::Tested(_) => Adoption::Tested,
            Self::All => Adoption::All,
        }
    }

    /// Whether there is a test, and `found` passes it. The machine tells `All` from `None` by the
    /// [setting](Self::setting).
    pub fn passes_test(&self, resource: &dyn Any, found: &dyn Any) -> bool {
        matches!(self, Self::Tested(test) if test(resource, found))
    }
}

impl fmt::Debug for AdoptionRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.setting().fmt(f)
    }
}
