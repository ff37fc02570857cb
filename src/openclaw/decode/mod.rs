//! Lenient decoding of what OpenClaw stores. A value of the wrong type reads as absent.

pub mod column;
pub mod field;

/// Declares structs whose members are all [`field::Field`]s, under their camelCase names.
macro_rules! json_objects {
    ($($name:ident { $($(#[$attribute:meta])* $member:ident)* })*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name<'a> {
            $(
                $(#[$attribute])*
                #[serde(borrow)]
                $member: $crate::openclaw::decode::field::Field<'a>,
            )*
        }
    )*};
}
pub(super) use json_objects;
