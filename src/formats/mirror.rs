//! Declares a format type together with its conversions from and to the model.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::model::Id;
use crate::model::plan::AgentMessage;

/// A type in which a `Model` is stored or sent.
pub trait Format<Model> {
    fn encode(model: &Model) -> Self;
    fn decode(self) -> Model;
}

/// Declares a struct that has the fields of a model's struct. Those under `omit` are not stored,
/// and get their default value.
macro_rules! format_struct {
    (
        $(#[$attribute:meta])*
        $name:ident for $model:ident {
            $($(#[$field_attribute:meta])* $field:ident: $format:ty,)*
        }
        $(omit { $($omitted:ident),* })?
    ) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub struct $name {
            $($(#[$field_attribute])* $field: $format,)*
        }

        impl Format<$model> for $name {
            fn encode(model: &$model) -> Self {
                Self { $($field: Format::encode(&model.$field),)* }
            }

            fn decode(self) -> $model {
                $model {
                    $($field: self.$field.decode(),)*
                    $($($omitted: Default::default(),)*)?
                }
            }
        }
    };
}

/// Declares an enum that has the variants of a model's enum. A tuple variant names its value.
macro_rules! format_enum {
    (
        $(#[$attribute:meta])*
        $name:ident for $model:ident {
            $(
                $(#[$variant_attribute:meta])*
                $variant:ident
                $(($value:ident: $value_format:ty))?
                $({ $($(#[$field_attribute:meta])* $field:ident: $format:ty),* $(,)? })?,
            )*
        }
    ) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$attribute])*
        pub enum $name {
            $(
                $(#[$variant_attribute])*
                $variant $(($value_format))? $({ $($(#[$field_attribute])* $field: $format),* })?,
            )*
        }

        impl Format<$model> for $name {
            fn encode(model: &$model) -> Self {
                match model {
                    $(
                        $model::$variant $(($value))? $({ $($field),* })? => Self::$variant
                            $((Format::encode($value)))?
                            $({ $($field: Format::encode($field)),* })?,
                    )*
                }
            }

            fn decode(self) -> $model {
                match self {
                    $(
                        Self::$variant $(($value))? $({ $($field),* })? => $model::$variant
                            $(($value.decode()))?
                            $({ $($field: $field.decode()),* })?,
                    )*
                }
            }
        }
    };
}

pub(super) use {format_enum, format_struct};

/// Numbers and strings are their own format.
macro_rules! unchanged {
    ($($type:ty),*) => {
        $(impl Format<$type> for $type {
            fn encode(model: &Self) -> Self {
                model.to_owned()
            }

            fn decode(self) -> Self {
                self
            }
        })*
    };
}

unchanged!(bool, u8, u32, u64, usize, i64, f64);
unchanged!(String, Box<str>, Id, PathBuf, AgentMessage);
unchanged!(BTreeSet<String>, serde_json::Value);

impl<Model, F: Format<Model>> Format<Option<Model>> for Option<F> {
    fn encode(model: &Option<Model>) -> Self {
        model.as_ref().map(F::encode)
    }

    fn decode(self) -> Option<Model> {
        self.map(F::decode)
    }
}

impl<Model, F: Format<Model>> Format<Box<Model>> for Box<F> {
    fn encode(model: &Box<Model>) -> Self {
        Box::new(F::encode(model))
    }

    fn decode(self) -> Box<Model> {
        Box::new(F::decode(*self))
    }
}

impl<Model, F: Format<Model>> Format<Vec<Model>> for Vec<F> {
    fn encode(model: &Vec<Model>) -> Self {
        model.iter().map(F::encode).collect()
    }

    fn decode(self) -> Vec<Model> {
        self.into_iter().map(F::decode).collect()
    }
}

impl<Model, F: Format<Model>> Format<Arc<[Model]>> for Box<[F]> {
    fn encode(model: &Arc<[Model]>) -> Self {
        model.iter().map(F::encode).collect()
    }

    fn decode(self) -> Arc<[Model]> {
        self.into_iter().map(F::decode).collect()
    }
}

impl<Key: Clone + Ord, Model, F: Format<Model>> Format<BTreeMap<Key, Model>> for BTreeMap<Key, F> {
    fn encode(model: &BTreeMap<Key, Model>) -> Self {
        let encode = |(key, value): (&Key, &Model)| (key.clone(), F::encode(value));
        model.iter().map(encode).collect()
    }

    fn decode(self) -> BTreeMap<Key, Model> {
        let decode = |(key, value): (Key, F)| (key, value.decode());
        self.into_iter().map(decode).collect()
    }
}

/// A value, or the reason why it could not be read.
impl<Model, F: Format<Model>> Format<Result<Model, Arc<str>>> for Result<F, Arc<str>> {
    fn encode(model: &Result<Model, Arc<str>>) -> Self {
        model.as_ref().map(F::encode).map_err(Arc::clone)
    }

    fn decode(self) -> Result<Model, Arc<str>> {
        self.map(F::decode)
    }
}
