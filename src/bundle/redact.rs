//! Copies a value of the model with every string replaced.
//!
//! The copy is made through serde, so no field has to be listed, and a new text field is replaced by default.
//! The value is written as JSON and read back. The type that reads it shows which strings are the
//! names of fields and variants, which stay, and which are text.

use std::cell::RefCell;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, Serialize, forward_to_deserialize_any};
use serde_json::{Error, Map, Value};

use super::pseudonyms::Pseudonyms;

pub fn copy<T: Serialize + DeserializeOwned>(
    value: &T,
    names: &mut Pseudonyms,
) -> Result<T, Error> {
    T::deserialize(Redactor {
        value: &serde_json::to_value(value)?,
        field: "",
        names: &RefCell::new(names),
    })
}

/// Reads one JSON value, and replaces its text.
#[derive(Clone, Copy)]
struct Redactor<'a, 'names> {
    value: &'a Value,
    /// The nearest field or variant above the value.
    field: &'a str,
    names: &'a RefCell<&'names mut Pseudonyms>,
}

/// Reads a key of a JSON object, which is the name of a field or else the id of an entry in a table.
struct KeyRedactor<'a, 'names> {
    key: &'a str,
    names: &'a RefCell<&'names mut Pseudonyms>,
}

impl<'a, 'names> Redactor<'a, 'names> {
    fn entries(
        self,
        object: &'a Map<String, Value>,
    ) -> impl Iterator<Item = (KeyRedactor<'a, 'names>, Self)> {
        let names = self.names;
        object.iter().map(move |(key, value)| {
            let field = key.as_str();
            (
                KeyRedactor { key, names },
                Self {
                    value,
                    field,
                    names,
                },
            )
        })
    }
}

impl<'de> Deserializer<'de> for Redactor<'_, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::String(text) => {
                visitor.visit_string(self.names.borrow_mut().in_field(self.field, text))
            }
            Value::Array(items) => {
                let items = items.iter().map(|value| Self { value, ..self });
                visitor.visit_seq(SeqDeserializer::new(items))
            }
            Value::Object(object) => visitor.visit_map(MapDeserializer::new(self.entries(object))),
            Value::Null | Value::Bool(_) | Value::Number(_) => {
                self.value.clone().deserialize_any(visitor)
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.value {
            Value::String(variant) => visitor.visit_enum(variant.as_str().into_deserializer()),
            Value::Object(object) => {
                let variant = MapDeserializer::new(self.entries(object));
                visitor.visit_enum(MapAccessDeserializer::new(variant))
            }
            _ => self.deserialize_any(visitor),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map struct identifier ignored_any
    }
}

impl<'de> Deserializer<'de> for KeyRedactor<'_, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.names.borrow_mut().id(self.key))
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.key)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Redactor<'_, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl IntoDeserializer<'_, Error> for KeyRedactor<'_, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Serialize, Deserialize)]
    enum Novelty {
        Plain,
        Wrapped(String),
        Fields { note: Option<Box<str>>, count: u32 },
        Table(BTreeMap<String, Vec<String>>),
        Json(Value),
    }

    #[test]
    fn text_in_a_type_that_no_list_knows_is_replaced_and_its_shape_is_kept() {
        let original = json!([
            "Plain",
            {"Wrapped": "private"},
            {"Fields": {"note": "private", "count": 7}},
            {"Table": {"private": ["Plain"]}},
            {"Json": {"private": [true, "private"]}},
        ]);
        let original: Vec<Novelty> = serde_json::from_value(original).unwrap();
        let copied = copy(&original, &mut Pseudonyms::new(None)).unwrap();
        assert_eq!(
            json!(copied),
            json!([
                "Plain",
                {"Wrapped": "text-1"},
                {"Fields": {"note": "text-1", "count": 7}},
                {"Table": {"id-1": ["text-2"]}},
                {"Json": {"id-1": [true, "text-1"]}},
            ])
        );
    }
}
