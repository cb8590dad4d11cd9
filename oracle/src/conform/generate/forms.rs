//! Tables of every type, key and style of path. The keys and the paths are spelt out, so that no code of ours decides them.

use serde_json::{Value, json};

use crate::conform::form::{Form, Record};

const HIVE_STYLE: &str = "datasource.write.hive_style_partitioning";
const ESCAPED: &str = "datasource.write.partitionpath.urlencode";
const GENERATOR: &str = "table.keygenerator.type";
/// The first `val` of a script's last write.
const WIDENED_AT: i64 = 16;
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// A form in the making. Its partitions and keys keep the order in which they were given.
#[derive(Clone)]
pub(super) struct Draft {
    pub name: &'static str,
    pub form: Form,
    pub partitions: Vec<String>,
    pub keys: Vec<String>,
    pub has_metadata_table: bool,
    /// The fields of the key, of the partition path, of the ordering, and the others.
    fields: [Vec<Value>; 4],
}

fn optional(name: &str, kind: Value) -> Value {
    json!({"name": name, "type": ["null", kind], "default": null})
}

fn logical(kind: &str, name: &str) -> Value {
    json!({"type": kind, "logicalType": name})
}

fn decimal(name: &str, size: u8, precision: u8, scale: u8) -> Value {
    json!({"type": "fixed", "name": name, "size": size, "logicalType": "decimal", "precision": precision, "scale": scale})
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `columns` is an object of names and types, and each of `values` a value or a list with one for each column.
fn typed(columns: &Value, values: &[Value]) -> (Vec<Value>, String, Vec<Record>) {
    let columns = || columns.as_object().into_iter().flatten();
    let record = |value: &Value| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        columns().map(|(name, _)| name.clone()).zip(values.iter().cloned()).collect()
    };
    let names = Vec::from_iter(columns().map(|(name, _)| name.as_str())).join(",");
    (columns().map(|(name, kind)| optional(name, kind.clone())).collect(), names, values.iter().map(record).collect())
}

/// The texts and the values of an object of them.
fn entries(object: &Value) -> (Vec<String>, Vec<Value>) {
    object.as_object().into_iter().flatten().map(|(text, value)| (text.clone(), value.clone())).unzip()
}

impl Draft {
    fn new(name: &'static str, about: &str) -> Self {
        let (form, fields) = (Form { about: about.into(), ..Form::default() }, Default::default());
        Self { name, form, partitions: vec![], keys: vec![], has_metadata_table: false, fields }
            .set("table.version", "8")
            .keys(
                json!({"id": "long"}),
                json!({"9": 9, "10": 10, "-1": -1, "100": 100, "9007199254740993": 9007199254740993i64}),
            )
            .paths(json!({"shop": "string"}), json!({"a": "a", "b": "b"}))
            .ordering(json!({"ts": "long"}), json!([0, 9, 10]))
            .column("item", json!("string"), json!(["pen", null, ""]))
    }

    fn set(mut self, key: &str, value: &str) -> Self {
        self.form.properties.insert(format!("hoodie.{key}"), value.into());
        self
    }

    fn option(mut self, key: &str, value: &str) -> Self {
        self.form.options.insert(format!("hoodie.{key}"), value.into());
        self
    }

    fn keys(mut self, columns: Value, keys: Value) -> Self {
        let (texts, values) = entries(&keys);
        let (fields, names, records) = typed(&columns, &values);
        (self.fields[0], self.form.keys, self.keys) = (fields, texts.iter().cloned().zip(records).collect(), texts);
        self.set("table.recordkey.fields", &names)
    }

    fn paths(mut self, columns: Value, paths: Value) -> Self {
        let (texts, values) = entries(&paths);
        let (fields, names, records) = typed(&columns, &values);
        self.form.partitions = texts.iter().cloned().zip(records).collect();
        (self.fields[1], self.partitions) = (fields, texts);
        self.set("table.partition.fields", &names)
    }

    fn ordering(mut self, columns: Value, ascending: Value) -> Self {
        let (fields, names, records) = typed(&columns, items(&ascending));
        (self.fields[2], self.form.orderings) = (fields, records);
        self.set("table.ordering.fields", &names)
    }

    fn column(mut self, name: &str, kind: Value, samples: Value) -> Self {
        let is_required = !items(&samples).contains(&Value::Null);
        self.fields[3].push(if is_required { json!({"name": name, "type": kind}) } else { optional(name, kind) });
        self.form.samples.insert(name.into(), items(&samples).to_vec());
        self
    }

    /// Fixes the columns so far as the schema from `val` on.
    pub fn schema_from(mut self, val: i64) -> Self {
        let last = [optional("val", json!("long")), optional("_hoodie_is_deleted", json!("boolean"))];
        let fields = Vec::from_iter(self.fields.concat().into_iter().chain(last));
        let record = json!({"type": "record", "name": "trace_record", "namespace": "hoodie.trace", "fields": fields});
        self.form.schemas.push((val, record));
        self
    }

    fn scalars(self) -> Self {
        let long_text = "long ".repeat(30);
        self.column("flag", json!("boolean"), json!([true, null, false]))
            .column("i32", json!("int"), json!([i32::MIN, i32::MAX, 0, -65, null]))
            .column("i64", json!("long"), json!([i64::MIN, i64::MAX, 9007199254740993i64, null]))
            .column("f32", json!("float"), json!([-1.5, 0.10000000149011612, "NaN", null, "Infinity"]))
            .column("f64", json!("double"), json!([0.30000000000000004, -1e-300, "NaN", "-Infinity", null, 0.0, 1e300]))
            .column(
                "text",
                json!("string"),
                json!(["\u{1f600} 餐 é", " a,\"b\"\n#HUDI#\0 ", "null", long_text, "", null]),
            )
            .column("blob", json!("bytes"), json!(["fffe00", "", "2348554449", null]))
            .column("cents", decimal("cents", 4, 7, 2), json!(["-99999.99", "1.28", "0.00", "-0.01", null]))
            .column(
                "huge",
                decimal("huge", 16, 38, 10),
                json!(["-9999999999999999999999999999.9999999999", "0.0000000001", null]),
            )
            .column("day", logical("int", "date"), json!(["1901-01-01", "9999-12-31", "1969-12-31", null]))
            .column(
                "at",
                logical("long", "timestamp-micros"),
                json!(["2300-03-05T06:07:08.123456", "1969-12-31T23:59:59.999999", null]),
            )
            .column("needed", json!("int"), json!([1, 0]))
    }

    fn nested(self) -> Self {
        let list = |items: Value| json!({"type": "array", "items": items});
        let point = |name: &str| {
            let fields = [optional("x", json!("int")), optional("tags", list(json!("string")))];
            json!({"type": "record", "name": name, "fields": fields})
        };
        let fields = [optional("price", decimal("price", 3, 5, 2)), optional("day", logical("int", "date"))];
        let offer = json!({"type": "record", "name": "offer", "fields": fields});
        self.column("list", list(json!("long")), json!([[], [3, 1, 2, 1], null]))
            .column(
                "map",
                json!({"type": "map", "values": ["null", "double"]}),
                json!([{}, {"b": 1.5, "": -2.5}, {"é": null}, null]),
            )
            .column(
                "point",
                point("point"),
                json!([{"x": null, "tags": null}, {"x": 2, "tags": ["a", ""]}, null, {"x": 0, "tags": []}, null]),
            )
            .column(
                "points",
                list(point("corner")),
                json!([[{"x": 1, "tags": ["a"]}, {"x": null, "tags": []}], [], null]),
            )
            .column("lists", list(list(json!("int"))), json!([[[]], [[1, 2], [], [3]], [], null]))
            .column(
                "offers",
                json!({"type": "map", "values": offer}),
                json!([{"k": {"price": "-1.50", "day": "2024-02-29"}}, null]),
            )
    }

    fn with_metadata_table(self) -> Self {
        Self { has_metadata_table: true, ..self }
    }
}

pub(super) fn all() -> Vec<Draft> {
    [types(), keys(), paths(), orderings(), tables()].concat()
}

fn types() -> Vec<Draft> {
    let counts =
        (0..18i64).map(|val| if val < WIDENED_AT { Some(val - 3) } else { Some(val << 40) }.filter(|_| val != 4));
    let mut evolving =
        Draft::new("evolving-schema", "A column is added, and later another is widened from int to long.")
            .column("count", json!("int"), Value::from_iter(counts))
            .schema_from(0)
            .column("note", json!("string"), json!(["new", null, "newer"]))
            .schema_from(9);
    evolving.fields[3][1] = optional("count", json!("long"));
    vec![
        Draft::new("scalars", "Every scalar type, with its extremes and null.").scalars(),
        Draft::new("nested", "Records, arrays and maps within each other, empty and null.").nested(),
        Draft::new(
            "rare-types",
            "Enums, fixed bytes, local and millisecond timestamps, and a schema that is not ASCII.",
        )
        .column(
            "size",
            json!({"type": "enum", "name": "size", "doc": "Größe", "symbols": ["S", "M", "L"]}),
            json!(["L", "S", null]),
        )
        .column("hash", json!({"type": "fixed", "name": "hash", "size": 2}), json!(["00ff", "8000", null]))
        .column("millis", logical("long", "timestamp-millis"), json!(["1969-12-31T23:59:59.999000", null]))
        .column(
            "local",
            logical("long", "local-timestamp-micros"),
            json!(["2024-03-31T02:30:00.000001", null]),
        ),
        evolving.schema_from(WIDENED_AT),
    ]
}

fn keys() -> Vec<Draft> {
    let (text, pair) = (json!({"id": "string"}), json!({"region": "string", "id": "int"}));
    let odd = ["\u{ffee}", "é", "\u{1f600}", " a,b:c ", "A", "a", "__null__", "餐x"];
    let reference = json!({"type": "record", "name": "reference", "fields": [optional("id", json!("string"))]});
    let inner = Value::from_iter(["e", "b", "C", "d", "a"].map(|id| (id, json!({"id": id}))));
    vec![
        Draft::new("text-keys", "Keys that differ in case, have spaces at their ends, or are not ASCII.")
            .keys(text, Value::from_iter(odd.map(|key| (key, key)))),
        Draft::new("composite-keys", "Keys of two fields, of which one may be null or empty.").keys(
            pair,
            json!({"region:eu,id:1": ["eu", 1], "region:__null__,id:1": [null, 1], "region:__empty__,id:1": ["", 1],
                "region:eu,id:__null__": ["eu", null], "region:a b,id:-2": ["a b", -2]}),
        ),
        Draft::new("typed-keys", "Keys of a date, a boolean, a decimal and a double, as Java prints them.").keys(
            json!({"day": logical("int", "date"), "paid": "boolean", "price": decimal("price", 3, 5, 2), "rate": "double"}),
            json!({
                "day:2024-03-05,paid:true,price:1.50,rate:12.0": ["2024-03-05", true, "1.50", 12.0],
                "day:2024-03-05,paid:false,price:1.50,rate:1.2E7": ["2024-03-05", false, "1.50", 1.2e7],
                "day:1969-12-31,paid:true,price:-0.01,rate:1.0E-4": ["1969-12-31", true, "-0.01", 1e-4],
                "day:2024-12-30,paid:true,price:100.00,rate:0.001": ["2024-12-30", true, "100.00", 0.001],
                "day:2024-02-29,paid:false,price:0.00,rate:-2.5": ["2024-02-29", false, "0.00", -2.5]}),
        ),
        Draft::new("nested-key", "The key is a field of a record.")
            .keys(json!({"reference": reference}), inner)
            .set("table.recordkey.fields", "reference.id"),
        Draft::new("virtual-keys", "The meta columns are not filled.").set("populate.meta.fields", "false"),
        Draft::new("buckets", "A key's hash fixes its file group.")
            .keys(json!({"id": "string"}), Value::from_iter(["order-123456789", "é", "\u{1f600}", "b", "zzzzzzzz"].map(|it| (it, it))))
            .option("index.type", "BUCKET")
            .option("bucket.index.num.buckets", "7"),
    ]
}

fn paths() -> Vec<Draft> {
    let shop = || json!({"shop": "string"});
    let three = || json!({"country": "string", "year": "int", "day": logical("int", "date")});
    let timed = |draft: Draft, unit: &str| {
        draft.set("keygen.timebased.timestamp.type", unit).set("keygen.timebased.output.dateformat", "yyyy/MM/dd")
    };
    vec![
        Draft::new("unpartitioned", "There is no partition field.").paths(json!({}), json!({"": []})),
        Draft::new("many-partitions", "Forty partitions, whose names start with each other.")
            .paths(json!({"shop": "int"}), Value::from_iter((1..=40).map(|number| (number.to_string(), number)))),
        Draft::new("unescaped-paths", "Values with a slash, a space, a per cent sign or no text at all, and no escaping.")
            .paths(shop(), json!({"x/y": "x/y", "a b+c": "a b+c", "50%": "50%", "é餐": "é餐", NO_VALUE: null})),
        Draft::new("escaped-paths", "Hive's escapes, which are not those of URLs.").set(ESCAPED, "true").paths(
            shop(),
            json!({"x%2Fy": "x/y", "09%3A30 +1": "09:30 +1", "50%25%3D%23%3F": "50%=#?", "%7Bé}%5B%5D%27": "{é}[]'", NO_VALUE: ""}),
        ),
        Draft::new("hive-style", "Folders named column=value, with escaped values.")
            .set(HIVE_STYLE, "true")
            .set(ESCAPED, "true")
            .paths(shop(), json!({"shop=a%3Db": "a=b", "shop=A": "A", "shop=__HIVE_DEFAULT_PARTITION__": null})),
        Draft::new("three-levels", "Three partition fields of three types, in Hive's style.")
            .set(HIVE_STYLE, "true")
            .keys(json!({"id": "long", "line": "int"}), Value::from_iter((1..=5).map(|it| (format!("id:7,line:{it}"), json!([7, it])))))
            .paths(
                three(),
                json!({"country=de/year=2024/day=2024-03-05": ["de", 2024, "2024-03-05"],
                    "country=de/year=-1/day=1969-12-31": ["de", -1, "1969-12-31"],
                    "country=__HIVE_DEFAULT_PARTITION__/year=2024/day=2024-03-05": [null, 2024, "2024-03-05"]}),
            ),
        Draft::new("slashed-dates", "A date is filed as three folders.")
            .set("datasource.write.slash.separated.date.partitioning", "true")
            .paths(json!({"day": "string"}), json!({"2024/03/05": "2024-03-05", "2024/12/30": "2024-12-30"})),
        timed(Draft::new("paths-from-times", "A count of milliseconds is filed under its day in another zone."), "EPOCHMILLISECONDS")
            .set(GENERATOR, "TIMESTAMP")
            .set("keygen.timebased.timezone", "GMT+8:00")
            .paths(json!({"created": "long"}), json!({"2024/03/06": 1709654400000i64, "2024/03/05": 1709654399999i64, "2024/12/30": 1735516800000i64})),
        Draft::new("dropped-partition-columns", "The files lack the partition column.")
            .set("datasource.write.drop.partition.columns", "true"),
    ]
}

fn orderings() -> Vec<Draft> {
    let by = |name, about, kind: Value, ascending| Draft::new(name, about).ordering(json!({"ts": kind}), ascending);
    let times = json!(["1969-12-31T23:59:59.999999", "2024-03-05T06:07:08.000001", "2024-03-05T06:07:08.000002"]);
    vec![
        by(
            "ordered-by-text",
            "The ordering field is text, in which 10 is below 9.",
            json!("string"),
            json!(["10", "9", "é"]),
        ),
        by("ordered-by-double", "The ordering field is a double.", json!("double"), json!([-2.5, 0.25, 0.5])),
        by(
            "ordered-by-decimal",
            "The ordering field is a decimal.",
            decimal("ts", 3, 5, 2),
            json!(["-1.00", "9.10", "10.01"]),
        ),
        by("ordered-by-timestamp", "The ordering field is a timestamp.", logical("long", "timestamp-micros"), times),
        Draft::new("ordered-by-two", "Version 9, with two ordering fields.")
            .set("table.version", "9")
            .ordering(json!({"file": "string", "offset": "long"}), json!([["b", 1], ["b", 2], ["c", 0]])),
    ]
}

fn tables() -> Vec<Draft> {
    let indexed = |draft: Draft| {
        let draft = draft.with_metadata_table().option("metadata.index.column.stats.enable", "true");
        draft.option("metadata.index.bloom.filter.enable", "true")
    };
    vec![
        Draft::new("version-6", "Version 6, with JSON commits and logs that are named after their slices.")
            .set("table.version", "6"),
        Draft::new("version-9", "Version 9, where a complex key of one field has that field's name.")
            .set("table.version", "9")
            .set(GENERATOR, "COMPLEX")
            .keys(json!({"id": "int"}), Value::from_iter((1..=5).map(|id| (format!("id:{id}"), id)))),
        Draft::new("listed-files", "A metadata table lists partitions whose paths are nested, escaped or not ASCII.")
            .with_metadata_table()
            .set(ESCAPED, "true")
            .keys(
                json!({"id": "long", "line": "int"}),
                Value::from_iter((1..=5).map(|it| (format!("id:7,line:{it}"), json!([7, it])))),
            )
            .paths(
                json!({"shop": "string", "till": "int"}),
                json!({"b%2Fc/1": ["b/c", 1], "B/1": ["B", 1], "é/2": ["é", 2]}),
            ),
        Draft::new("listed-unpartitioned", "A metadata table lists the files of an unpartitioned table.")
            .with_metadata_table()
            .paths(json!({}), json!({"": []})),
        indexed(Draft::new("indexed-statistics", "A metadata table has statistics and bloom filters.").scalars()),
        Draft::new("indexed-records", "A metadata table has a record index.")
            .with_metadata_table()
            .option("metadata.record.index.enable", "true")
            .paths(json!({}), json!({"": []})),
        Draft::new("zero-and-false", "In keys and paths, 0 and false are values like any other.")
            .keys(
                json!({"id": "long", "paid": "boolean"}),
                Value::from_iter(
                    [(0, false), (0, true), (1, false), (1, true), (2, false)]
                        .map(|(id, paid)| (format!("id:{id},paid:{paid}"), json!([id, paid]))),
                ),
            )
            .paths(json!({"open": "boolean", "till": "int"}), json!({"false/0": [false, 0], "true/1": [true, 1]})),
    ]
}
