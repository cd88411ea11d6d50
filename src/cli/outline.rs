//! Where the keys of a YAML or JSON document stand.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// The line of each key or item of a document.
#[derive(Default)]
pub(super) struct Outline(HashMap<String, (u64, Self)>);

impl Outline {
    /// That of the field, as far as it is there. `None` if the resource is not.
    pub(super) fn line_of<'a>(
        &self,
        mut resource: impl Iterator<Item = &'a str>,
        field: impl Iterator<Item = &'a str>,
    ) -> Option<u64> {
        let (line, mut outline) = resource
            .try_fold((0, self), |(_, outline), step| outline.0.get(step).map(|(line, inner)| (*line, inner)))?;
        let deeper = field.map_while(|step| {
            let (line, inner) = outline.0.get(step)?;
            outline = inner;
            Some(*line)
        });
        Some(deeper.last().unwrap_or(line))
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($method:ident $type:ty),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    leaves!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64, visit_str &str);

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("anything")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.insert(self.0.len().to_string(), (item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.0.insert(key.value, (key.referenced.line(), value));
        }
        Ok(self)
    }
}
