//! Lenient decoding of what other programs store. A value of the wrong type reads as absent.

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
                $member: $crate::storage::decode::field::Field<'a>,
            )*
            $($(
                #[serde(borrow)]
                $nested: $crate::storage::decode::nested::Nested<$object<'a>>,
            )*)?
        }
    )*};
}
pub(crate) use json_objects;
