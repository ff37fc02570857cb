//! Lenient decoding of what OpenClaw stores. A value of the wrong type reads as absent.

pub mod column;
pub mod field;
pub mod nested;

/// Declares structs whose members have camelCase names in JSON. A member is a [`field::Field`].
/// After `nested`, a member is a [`nested::Nested`] object of the named type.
macro_rules! json_objects {
    ($(
        $name:ident { $($(#[$attribute:meta])* $member:ident)* }
        $(+ nested { $($nested:ident: $object:ident)* })?
    )*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name<'a> {
            $(
                $(#[$attribute])*
                #[serde(borrow)]
                $member: $crate::openclaw::decode::field::Field<'a>,
            )*
            $($(
                #[serde(borrow)]
                $nested: $crate::openclaw::decode::nested::Nested<$object<'a>>,
            )*)?
        }
    )*};
}
pub(super) use json_objects;
