//! Records as the rows of data files, and which entries each file covers.

use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::Context;
use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use iceberg::arrow::{UTC_TIME_ZONE, schema_to_arrow_schema};
use iceberg::spec::{DataFile, Datum, PrimitiveLiteral, Schema};
use iceberg::writer::IcebergWriter;
use serde_json::{Value, json};

use super::files::TableFiles;
use crate::audit::{COLUMNS, Cell, ColumnKind, Filter, Order, Record, View};

const ROWS_IN_BATCH: usize = 1024;
/// Bounds the work of writing a file again.
pub(super) const ROWS_IN_FILE: u64 = 1 << 18;
/// Retention waits for a file that may be written again, so none may span a long time.
pub(super) const MICROS_IN_FILE: i64 = 24 * 3600 * 1_000_000;

pub(super) fn schema() -> Value {
    let field = |(id, (name, kind, _)): (i32, &(&str, ColumnKind, _))| {
        let kind = match kind {
            ColumnKind::Text | ColumnKind::Code => "string",
            ColumnKind::Number | ColumnKind::SnapshotId => "long",
            ColumnKind::Time => "timestamptz",
        };
        json!({"id": id, "name": name, "type": kind, "required": false})
    };
    json!({"type": "struct", "schema-id": 0, "fields": (1..).zip(COLUMNS).map(field).collect::<Vec<_>>()})
}

/// By the table's own columns, which may be those of an earlier release.
fn batch(schema: &Schema, records: &[Record]) -> anyhow::Result<RecordBatch> {
    let column = |name: &str| {
        let (_, kind, cell) = COLUMNS
            .iter()
            .find(|(known, ..)| *known == name)
            .with_context(|| format!("the log has no column {name}"))?;
        let numbers = records.iter().map(|record| match cell(record)? {
            Cell::Number(number) => Some(number),
            Cell::Time(time) => Some(time.as_microsecond()),
            Cell::Text(_) => None,
        });
        let texts = records.iter().map(|record| if let Cell::Text(text) = cell(record)? { Some(text) } else { None });
        anyhow::Ok(match kind {
            ColumnKind::Text | ColumnKind::Code => Arc::new(texts.collect::<StringArray>()) as ArrayRef,
            ColumnKind::Number | ColumnKind::SnapshotId => Arc::new(numbers.collect::<Int64Array>()),
            ColumnKind::Time => Arc::new(numbers.collect::<TimestampMicrosecondArray>().with_timezone(UTC_TIME_ZONE)),
        })
    };
    let columns = schema.as_struct().fields().iter().map(|field| column(&field.name)).collect::<anyhow::Result<_>>()?;
    Ok(RecordBatch::try_new(Arc::new(schema_to_arrow_schema(schema)?), columns)?)
}

/// Writes the entries that stand for their requests.
pub(super) async fn write(
    table: &TableFiles,
    view: &View,
    range: RangeInclusive<i64>,
) -> anyhow::Result<Vec<DataFile>> {
    let (filter, schema) = (Filter::default(), table.metadata.current_schema());
    let (mut scan, mut files) = (view.scan(&filter, range, Order::OldestFirst).await?, Vec::new());
    let (mut writer, mut records, mut rows, mut began) = (table.data_writer().await?, Vec::new(), 0, None);
    while let Some(entries) = scan.next().await? {
        for record in entries.into_iter().map(|entry| entry.record) {
            let time = record.time.as_microsecond();
            let is_full = rows == ROWS_IN_FILE || time - *began.get_or_insert(time) > MICROS_IN_FILE;
            if is_full || records.len() == ROWS_IN_BATCH {
                writer.write(batch(schema, &std::mem::take(&mut records))?).await?;
                tokio::task::yield_now().await;
            }
            if is_full {
                files.extend(std::mem::replace(&mut writer, table.data_writer().await?).close().await?);
                (rows, began) = (0, Some(time));
            }
            records.push(record);
            rows += 1;
        }
    }
    writer.write(batch(schema, &records)?).await?;
    files.extend(writer.close().await?);
    Ok(files)
}

/// What a file holds, by its statistics.
pub(super) struct Extent {
    pub(super) entries: RangeInclusive<i64>,
    /// In microseconds since 1970.
    pub(super) times: RangeInclusive<i64>,
    pub(super) rows: u64,
}

impl Extent {
    pub(super) fn of(file: &DataFile, schema: &Schema) -> anyhow::Result<Self> {
        let number = |bound: Option<&Datum>| {
            if let PrimitiveLiteral::Long(number) = bound?.literal() { Some(*number) } else { None }
        };
        let range = |column| {
            let id = schema.field_id_by_name(column)?;
            Some(number(file.lower_bounds().get(&id))?..=number(file.upper_bounds().get(&id))?)
        };
        let (entries, times) =
            range("sequence").zip(range("time")).context("the table has a file without statistics")?;
        Ok(Self { entries, times, rows: file.record_count() })
    }
}
