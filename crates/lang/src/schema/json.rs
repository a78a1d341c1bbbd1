//! The problem file's JSON Schema, for editors. It is derived, but for what serde does not check.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::{Count, LARGEST_COUNT, Positive, ProblemFile, Text, Texts, Weight};

/// The schema, in draft 7 and without references, which every TOML editor can follow.
pub fn json_schema() -> Schema {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(without_null));
    settings.into_generator().into_root_schema_for::<ProblemFile>()
}

/// TOML has no null: an optional key is simply left out.
fn without_null(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|_, value| !value.is_null());
    if let Some(types) = keywords.get_mut("type").and_then(|types| types.as_array_mut()) {
        types.retain(|name| name != "null");
    }
    if keywords.get("anyOf").is_some_and(|options| options[1]["type"] == "null")
        && let Some(options) = keywords.shift_remove("anyOf")
    {
        for (keyword, value) in options[0].as_object().into_iter().flatten() {
            keywords.entry(keyword).or_insert_with(|| value.clone());
        }
    }
}

macro_rules! schemas {
    ($($name:ty => $keywords:tt)*) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($keywords)
            }
        }
    )*};
}

schemas! {
    Text => { "type": ["string", "number", "array"] }
    Texts => { "type": ["string", "number", "array"] }
    Count => { "type": "integer", "minimum": 1, "maximum": LARGEST_COUNT }
    Positive => { "type": "number", "exclusiveMinimum": 0 }
    Weight => { "type": "number", "minimum": 0 }
}

pub(super) fn domain(_: &mut SchemaGenerator) -> Schema {
    let mut schema = json_schema!({
        "type": "object",
        "properties": {
            "mesh": { "description": "A Gmsh file, in place of the axes.", "type": "string" },
            "periodic": {
                "description": "The axes whose two ends are joined, in value and flux.",
                "type": ["array", "string"],
                "items": { "type": "string" },
            },
        },
    });
    let range = json_schema!({
        "type": "array",
        "items": { "type": ["number", "string"] },
        "minItems": 2,
        "maxItems": 2,
    });
    let time = "The `[start, end]` of time; by default that of the data.";
    add_coordinates(&mut schema, &range, time, "An axis, as `[low, high]`.");
    schema
}

pub(super) fn grid(schema: &mut Schema) {
    let values = json_schema!({ "type": ["array", "number"], "items": { "type": "number" } });
    add_coordinates(schema, &values, "The times, ascending.", "The places along this axis.");
}

/// Allows time and the axes as keys, and no others. An axis is any one letter but `n`.
fn add_coordinates(table: &mut Schema, values: &Schema, about_time: &str, about_axis: &str) {
    let described = |description: &str| {
        let mut values = values.clone();
        values.insert("description".into(), description.into());
        values.to_value()
    };
    let keywords = table.ensure_object();
    // The usual ones are named, so that editors offer them.
    for (name, about) in
        [("t", about_time), ("x", about_axis), ("y", about_axis), ("z", about_axis)]
    {
        keywords["properties"][name] = described(about);
    }
    let others = json_schema!({ "^[^ntxyz0-9]$": described(about_axis) });
    keywords.insert("patternProperties".into(), others.to_value());
    keywords.insert("additionalProperties".into(), false.into());
}
