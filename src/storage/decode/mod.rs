//! Lenient decoding of what other programs store. A value of the wrong type reads as absent.

pub mod column;
pub mod field;
pub mod nested;

/// Bytes that are not UTF-8 become the replacement character. This is much faster than `std`'s.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

/// Declares structs whose members have camelCase names in JSON. A member is a [`field::Field`].
/// After `nested`, a member is a [`nested::Nested`] object of the named type.
macro_rules! json_objects {
    ($(
        $name:ident { $($(#[$attribute:meta])* $member:ident)* }
        $(+ nested { $($(#[$nested_attribute:meta])* $nested:ident: $object:ident)* })?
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
                $(#[$nested_attribute])*
                #[serde(borrow)]
                $nested: $crate::storage::decode::nested::Nested<$object<'a>>,
            )*)?
        }
    )*};
}
pub(crate) use json_objects;
