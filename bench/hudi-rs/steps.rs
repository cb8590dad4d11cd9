//! One step of the benchmark: `load TABLE FILE cow|mor`, `upsert TABLE FILE`, `compact TABLE` or `scan TABLE`.

use std::fs::File;
use std::io::BufWriter;

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use hudi::config::read_options::ReadOptions;
use hudi::config::table::TableTypeValue;
use hudi::table::Table;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const CODEC: (&str, &str) = ("hoodie.parquet.compression.codec", "snappy");
const COLUMNS: [&str; 10] = ["id", "part", "ts", "customer", "quantity", "price", "weight", "city", "state", "note"];

fn input(path: &str) -> Result<Vec<RecordBatch>> {
    let batches = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.with_batch_size(131_072).build()?;
    Ok(batches.collect::<std::result::Result<_, _>>()?)
}

async fn open(table: &str) -> Result<Table> {
    Ok(Table::new_with_options(table, [CODEC]).await?)
}

async fn load(table: &str, file: &str, kind: &str) -> Result<()> {
    let mut table = Table::create(table)
        .with_table_name("bench")
        .with_table_type(if kind == "cow" { TableTypeValue::CopyOnWrite } else { TableTypeValue::MergeOnRead })
        .with_record_key_fields(["id"])
        .with_partition_fields(["part"])
        .with_ordering_fields(["ts"])
        .with_option(CODEC.0, CODEC.1)
        .create()
        .await?;
    table.append(input(file)?).await?;
    Ok(())
}

/// Prints the data columns as an Arrow stream.
async fn scan(table: &str) -> Result<()> {
    let batches = open(table).await?.read(&ReadOptions::new().with_projection(COLUMNS)).await?;
    let schema = batches.first().ok_or("the table is empty")?.schema();
    let mut writer = StreamWriter::try_new(BufWriter::new(File::create("/dev/stdout")?), &schema)?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.finish()?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["load", table, file, kind] => load(table, file, kind).await?,
        ["upsert", table, file] => _ = open(table).await?.upsert(input(file)?).await?,
        ["compact", table] => _ = open(table).await?.compact().await?,
        ["scan", table] => scan(table).await?,
        _ => return Err("unknown step".into()),
    }
    Ok(())
}
