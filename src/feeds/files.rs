//! An Iceberg table's files, written as an engine would: data, a manifest and its list, and the commit that names them.

use std::collections::BTreeMap;

use iceberg::io::FileIO;
use iceberg::spec::{
    DataFile, DataFileFormat, Manifest, ManifestContentType, ManifestEntryRef, ManifestList, ManifestListWriter,
    ManifestWriterBuilder, Snapshot, TableMetadata,
};
use iceberg::writer::base_writer::data_file_writer::DataFileWriterBuilder;
use iceberg::writer::file_writer::ParquetWriterBuilder;
use iceberg::writer::file_writer::location_generator::{DefaultFileNameGenerator, DefaultLocationGenerator};
use iceberg::writer::file_writer::rolling_writer::RollingFileWriterBuilder;
use iceberg::writer::{IcebergWriter, IcebergWriterBuilder};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::store::now_millis;

/// A row group is held in memory until it is full.
const ROWS_IN_GROUP: usize = 32 << 10;

/// An unpartitioned table of format version 2.
pub struct TableFiles {
    pub io: FileIO,
    pub metadata: TableMetadata,
}

/// The files of the next snapshot, and those that it no longer has.
#[derive(Default)]
pub struct Contents {
    pub kept: Vec<ManifestEntryRef>,
    pub removed: Vec<ManifestEntryRef>,
    pub added: Vec<DataFile>,
}

impl TableFiles {
    /// Writes one file.
    pub async fn data_writer(&self) -> anyhow::Result<impl IcebergWriter + use<>> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_max_row_group_row_count(Some(ROWS_IN_GROUP));
        let parquet = RollingFileWriterBuilder::new(
            ParquetWriterBuilder::new(properties.build(), self.metadata.current_schema().clone()),
            usize::MAX,
            self.io.clone(),
            DefaultLocationGenerator::new(&self.metadata)?,
            DefaultFileNameGenerator::new(Uuid::new_v4().to_string(), None, DataFileFormat::Parquet),
        );
        Ok(DataFileWriterBuilder::new(parquet).build(None).await?)
    }

    /// The locations of a snapshot's manifests, and their entries.
    pub async fn entries_of(&self, snapshot: &Snapshot) -> anyhow::Result<(Vec<String>, Vec<ManifestEntryRef>)> {
        let list = self.io.new_input(snapshot.manifest_list())?.read().await?;
        let (mut manifests, mut entries) = (Vec::new(), Vec::new());
        for file in ManifestList::parse_with_version(&list, self.metadata.format_version())?.entries() {
            anyhow::ensure!(file.content == ManifestContentType::Data, "someone else has deleted rows from the table");
            let manifest = Manifest::parse_avro(&self.io.new_input(&file.manifest_path)?.read().await?)?;
            for mut entry in manifest.into_parts().0 {
                let inheriting = std::sync::Arc::make_mut(&mut entry);
                inheriting.snapshot_id.get_or_insert(file.added_snapshot_id);
                inheriting.sequence_number.get_or_insert(file.sequence_number);
                inheriting.file_sequence_number.get_or_insert(file.sequence_number);
                entries.push(entry);
            }
            manifests.push(file.manifest_path.clone());
        }
        Ok((manifests, entries))
    }

    /// Writes one manifest for all the files, and its list. Gives the commit, and the locations of those two.
    pub async fn snapshot(
        &self,
        contents: Contents,
        mut summary: BTreeMap<&str, String>,
    ) -> anyhow::Result<(Value, [String; 2])> {
        let (table, stem) = (&self.metadata, Uuid::new_v4());
        let (id, parent) = ((stem.as_u64_pair().0 >> 1).cast_signed(), table.current_snapshot_id());
        let sequence = table.next_sequence_number();
        let live = || contents.kept.iter().map(|entry| entry.data_file()).chain(&contents.added);
        summary.extend([
            ("operation", if contents.removed.is_empty() { "append" } else { "overwrite" }.to_owned()),
            ("total-records", live().map(DataFile::record_count).sum::<u64>().to_string()),
            ("total-data-files", live().count().to_string()),
            ("total-files-size", live().map(DataFile::file_size_in_bytes).sum::<u64>().to_string()),
        ]);
        let folder = format!("{}/metadata", table.location().trim_end_matches('/'));
        let locations = [format!("{folder}/{stem}-m0.avro"), format!("{folder}/snap-{id}-1-{stem}.avro")];
        let (schema, spec) = (table.current_schema().clone(), (**table.default_partition_spec()).clone());
        let mut manifest =
            ManifestWriterBuilder::new(self.io.new_output(&locations[0])?, Some(id), schema, spec).build_v2_data();
        for entry in contents.kept {
            let (added_by, number) = (entry.snapshot_id.unwrap_or(id), entry.sequence_number.unwrap_or(sequence));
            manifest.add_existing_file(entry.data_file.clone(), added_by, number, entry.file_sequence_number)?;
        }
        for entry in contents.removed {
            manifest.add_delete_file(
                entry.data_file.clone(),
                entry.sequence_number.unwrap_or(sequence),
                entry.file_sequence_number,
            )?;
        }
        for file in contents.added {
            manifest.add_file(file, sequence)?;
        }
        let mut list = ManifestListWriter::v2(self.io.new_output(&locations[1])?.writer().await?, id, parent, sequence);
        list.add_manifests(std::iter::once(manifest.write_manifest_file().await?))?;
        list.close().await?;

        let mut snapshot = json!({
            "snapshot-id": id,
            "sequence-number": sequence,
            "timestamp-ms": now_millis().max(table.last_updated_ms()),
            "manifest-list": locations[1],
            "summary": summary,
            "schema-id": table.current_schema_id(),
        });
        if let Some(parent) = parent {
            snapshot["parent-snapshot-id"] = parent.into();
        }
        let commit = json!({
            "requirements": [
                {"type": "assert-table-uuid", "uuid": table.uuid()},
                {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": parent},
            ],
            "updates": [
                {"action": "add-snapshot", "snapshot": snapshot},
                {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": id},
            ],
        });
        Ok((commit, locations))
    }
}
