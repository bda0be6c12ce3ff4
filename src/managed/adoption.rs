//! What the author allows to be adopted.

use std::{any::Any, fmt};

use crate::lifecycle::outside::Adoption;

/// Its arguments are the kind's `Resource` and `Found`. Their types are erased, since to name them
/// would put a bound on `Managed` that every type around it would have to repeat.
type Test = Box<dyn Fn(&dyn Any, &dyn Any) -> bool + Send + Sync>;

pub(super) enum AdoptionRule {
    None,
    Tested(Test),
    All,
}

impl AdoptionRule {
    pub fn tested<R: 'static, F: 'static>(test: impl Fn(&R, &F) -> bool + Send + Sync + 'static) -> Self {
        Self::Tested(Box::new(move |resource, found| {
            resource
                .downcast_ref()
                .zip(found.downcast_ref())
                .is_some_and(|(resource, found)| test(resource, found))
        }))
    }

    pub fn setting(&self) -> Adoption {
        match self {
            Self::None => Adoption::None,
            Self::Tested(_) => Adoption::Tested,
            Self::All => Adoption::All,
        }
    }

    pub fn passes_test(&self, resource: &dyn Any, found: &dyn Any) -> bool {
        matches!(self, Self::Tested(test) if test(resource, found))
    }
}

impl fmt::Debug for AdoptionRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.setting().fmt(f)
    }
}
