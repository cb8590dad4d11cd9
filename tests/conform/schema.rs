//! The corpus against its JSON Schema, by a validator for the keywords that the schema uses.

use serde_json::{Value, json};

use crate::support::{corpus_text, source, typed_text};

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn has_type(value: &Value, name: &Value) -> bool {
    match name.as_str() {
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("integer") => value.is_i64(),
        Some("boolean") => value.is_boolean(),
        Some("null") => value.is_null(),
        _ => items(name).iter().any(|name| has_type(value, name)),
    }
}

fn is_valid(root: &Value, schema: &Value, value: &Value) -> bool {
    let Some(keywords) = schema.as_object() else { return schema == true };
    let members = || value.as_object().into_iter().flatten();
    let branches = || items(&schema["oneOf"]).iter().filter(|branch| is_valid(root, branch, value));
    let names = |schema: &Value, name: &str| schema["properties"].get(name).is_some();
    keywords.iter().all(|(keyword, wanted)| match keyword.as_str() {
        "$schema" | "$defs" | "title" | "description" => true,
        "$ref" => is_valid(root, root.pointer(&wanted.as_str().unwrap()[1..]).unwrap(), value),
        "type" => has_type(value, wanted),
        "const" => value == wanted,
        "enum" => items(wanted).contains(value),
        "minimum" => value.as_i64() >= wanted.as_i64(),
        "pattern" => regex_lite::Regex::new(wanted.as_str().unwrap()).unwrap().is_match(value.as_str().unwrap_or("")),
        "oneOf" => branches().count() == 1,
        "required" => items(wanted).iter().all(|name| value.get(name.as_str().unwrap()).is_some()),
        "properties" => members().all(|(name, member)| wanted.get(name).is_none_or(|it| is_valid(root, it, member))),
        "additionalProperties" => members().all(|(name, _)| names(schema, name)),
        "unevaluatedProperties" => members().all(|(name, _)| branches().chain([schema]).any(|it| names(it, name))),
        "minItems" => Some(items(value).len() as u64) >= wanted.as_u64(),
        "prefixItems" => items(wanted).iter().zip(items(value)).all(|(schema, item)| is_valid(root, schema, item)),
        "items" => items(value).iter().skip(items(&schema["prefixItems"]).len()).all(|it| is_valid(root, wanted, it)),
        other => panic!("the validator does not know {other}"),
    })
}

fn schema_and_traces() -> (Value, Vec<Value>) {
    let schema = serde_json::from_str(&source("spec-traces/trace.schema.json")).unwrap();
    (schema, (corpus_text() + &typed_text()).lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn every_trace_is_valid() {
    let (schema, traces) = schema_and_traces();
    for trace in traces {
        assert!(is_valid(&schema, &schema, &trace), "{}", trace["id"]);
    }
}

#[test]
fn a_spoilt_trace_is_not() {
    let (schema, traces) = schema_and_traces();
    let changes = [
        ("/version", json!(2)),
        ("/id", json!("../up")),
        ("/steps/0/do", json!("compact")),
        ("/steps/0/files/0/t", json!(-1)),
        ("/steps/1/allowed/0/rows/0", json!(["p", "a", 1, 1, 1])),
    ];
    for (place, value) in changes {
        let mut trace = traces[0].clone();
        *trace.pointer_mut(place).unwrap() = value;
        assert!(!is_valid(&schema, &schema, &trace), "{place}");
    }
}
