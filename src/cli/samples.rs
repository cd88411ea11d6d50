//! The demo's tables, written as any engine would: files first, then a commit through the gateway.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use http::{Method, StatusCode};
use iceberg::arrow::{arrow_schema_to_schema_auto_assign_ids, schema_to_arrow_schema};
use iceberg::io::FileIO;
use iceberg::spec::TableMetadata;
use iceberg::writer::IcebergWriter;
use serde_json::{Value, json};

use super::api::{Api, Refused};
use crate::feeds::files::{Contents, TableFiles};

pub(super) async fn create(api: &Api) -> anyhow::Result<()> {
    let numbers = |values: &[i64]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    let texts = |values: &[&str]| Arc::new(StringArray::from(values.to_vec())) as ArrayRef;
    let orders = [
        ("order_id", numbers(&[1001, 1002, 1003, 1004, 1005, 1006])),
        ("customer_id", numbers(&[1, 2, 1, 3, 2, 1])),
        ("item", texts(&["crampons", "ice axe", "rope", "sledge", "lantern", "compass"])),
        ("amount", Arc::new(Float64Array::from(vec![129.0, 89.5, 64.0, 410.0, 35.25, 22.0]))),
    ];
    let customers = [
        ("customer_id", numbers(&[1, 2, 3])),
        ("segment", texts(&["retail", "guides", "research"])),
        ("city", texts(&["Tromsø", "Nuuk", "Ushuaia"])),
    ];
    create_table(api, "sales", "orders", orders.to_vec()).await?;
    create_table(api, "crm", "customers", customers.to_vec()).await
}

/// Each step is skipped if an earlier start took it, also one that was cut short.
async fn create_table(api: &Api, namespace: &str, name: &str, columns: Vec<(&str, ArrayRef)>) -> anyhow::Result<()> {
    let rows =
        RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, values)| (name, values, true)))?;
    let schema = arrow_schema_to_schema_auto_assign_ids(&rows.schema())?;
    let tables = format!("/v1/demo/namespaces/{namespace}/tables");
    post_unless_present(api, "/v1/demo/namespaces", &json!({"namespace": [namespace]})).await?;
    post_unless_present(api, &tables, &json!({"name": name, "schema": schema})).await?;

    let table = format!("{tables}/{name}");
    let metadata: TableMetadata = serde_json::from_value(api.get(&table, &[]).await?["metadata"].take())?;
    if metadata.last_sequence_number() > 0 {
        return Ok(());
    }
    let rows =
        RecordBatch::try_new(Arc::new(schema_to_arrow_schema(metadata.current_schema())?), rows.columns().to_vec())?;
    let files = TableFiles { io: FileIO::new_with_fs(), metadata };
    let mut data = files.data_writer().await?;
    data.write(rows).await?;
    let (commit, _) =
        files.snapshot(Contents { added: data.close().await?, ..Contents::default() }, BTreeMap::new()).await?;
    api.call(Method::POST, &table, &commit).await.map(drop)
}

async fn post_unless_present(api: &Api, path: &str, body: &Value) -> anyhow::Result<()> {
    match api.call(Method::POST, path, body).await {
        Err(error) if error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == StatusCode::CONFLICT) => {
            Ok(())
        }
        other => other.map(drop),
    }
}
