//! Tables for people and JSON for scripts.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use serde_json::Value;
use tempfile::NamedTempFile;

/// A heading, and how to get the cell from an item.
pub(super) type Column = (&'static str, fn(&Value) -> String);

pub(super) fn print(text: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{text}")
}

pub(super) fn print_lines(lines: impl IntoIterator<Item = String>) -> io::Result<()> {
    lines.into_iter().try_for_each(|line| print(printable(&line)))
}

pub(super) fn items(array: &Value) -> Vec<Value> {
    array.as_array().cloned().unwrap_or_default()
}

pub(super) fn print_items(items: Vec<Value>, columns: &[Column], as_json: bool) -> io::Result<()> {
    if as_json {
        return print(format!("{:#}", serde_json::json!({ "items": Value::Array(items) })));
    }
    let rows = items.iter().map(|item| columns.iter().map(|(_, cell)| cell(item)).collect());
    print_rows(std::iter::once(columns.iter().map(|(heading, _)| (*heading).to_owned()).collect()).chain(rows))
}

pub(super) fn print_markdown(items: &[Value], columns: &[Column]) -> io::Result<()> {
    let escape = |letter: char| "\\`*_[]<>|&~$".contains(letter).then_some('\\').into_iter().chain([letter]);
    let row = |cells: Vec<String>| {
        let cells: Vec<String> = cells.iter().map(|cell| printable(cell).chars().flat_map(escape).collect()).collect();
        print(format!("| {} |", cells.join(" | ")))
    };
    row(columns
        .iter()
        .map(|(heading, _)| heading[..1].to_owned() + &heading[1..].to_lowercase().replace('-', " "))
        .collect())?;
    print(format!("|{}", "---|".repeat(columns.len())))?;
    items.iter().try_for_each(|item| row(columns.iter().map(|(_, cell)| cell(item)).collect()))
}

/// One row for each field.
pub(super) fn print_item(item: &Value, as_json: bool) -> io::Result<()> {
    if as_json {
        return print(format!("{item:#}"));
    }
    let mut rows = Vec::new();
    flatten("", item, &mut rows);
    rows.sort_by_key(|row| row[0] != "name");
    print_rows(rows)
}

pub(super) fn flatten(path: &str, value: &Value, rows: &mut Vec<Vec<String>>) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                flatten(&if path.is_empty() { key.clone() } else { format!("{path}.{key}") }, value, rows);
            }
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            for (index, item) in items.iter().enumerate() {
                flatten(&format!("{path}[{index}]"), item, rows);
            }
        }
        _ => rows.push(vec![path.to_owned(), text(value)]),
    }
}

fn print_rows(rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    print(table.trim_fmt())
}

pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) fn joined(values: &Value, separator: &str) -> String {
    values.as_array().into_iter().flatten().map(text).collect::<Vec<_>>().join(separator)
}

/// The catalog, namespace and table of a grant or a record.
pub(super) fn scope(item: &Value) -> String {
    let parts = [text(&item["catalog"]), joined(&item["namespace"], "."), text(&item["table"])];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}

/// As in `finance:sales.orders`.
pub(super) fn place(place: &Value) -> String {
    let levels =
        place["namespace"].as_array().into_iter().flatten().chain(Some(&place["name"]).filter(|name| name.is_string()));
    format!("{}:{}", text(&place["remote"]), levels.map(text).collect::<Vec<_>>().join("."))
}

/// Names come from other people, and a terminal would obey the control characters in them.
pub(super) fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|letter| if letter.is_control() { letter.escape_default().collect() } else { vec![letter] })
        .collect()
}

/// A private file that can take the name `file` once it is whole.
pub(super) fn scratch_beside(file: &Path) -> anyhow::Result<NamedTempFile> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))
}
