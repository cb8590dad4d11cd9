"""What a sync does in each of the Hive Metastores and in Glue."""

import json
import shutil
from pathlib import Path

import pytest
from catalogs import Catalog, Table, ended

ROWS = "id,n,city 1,1,oslo 2,2,rome"
BASE_FILES = "org.apache.hudi.hadoop.HoodieParquetInputFormat"
MERGING = "org.apache.hudi.hadoop.realtime.HoodieParquetRealtimeInputFormat"


def syncing(catalog: Catalog) -> str:
    return f"--set=drawstring.sync.to={catalog.name()}"


def last_synced(catalog: Catalog, name: str = "t") -> str:
    return catalog.entry(name)["parameters"]["last_commit_time_sync"]


def test_a_merge_on_read_table_gets_three_names_and_a_second_sync_writes_nothing(
    catalog: Catalog, table: Table
) -> None:
    commit = table.create(ROWS, "--type=mor")
    assert (
        table.run("sync", "--to", catalog.name()).splitlines()[1]
        == f"{catalog.name('t_ro')}: created, 2 partitions added"
    )
    for name, input_format, base_only in [
        ("t", MERGING, "false"),
        ("t_ro", BASE_FILES, "true"),
        ("t_rt", MERGING, "false"),
    ]:
        entry = catalog.entry(name)
        assert (entry["formats"][0], entry["serde"]["hoodie.query.as.ro.table"]) == (input_format, base_only)
        assert (entry["type"], entry["keys"], entry["location"]) == (
            "EXTERNAL_TABLE",
            ["city string"],
            f"file:{table.path}",
        )
        assert (catalog.columns(name), last_synced(catalog, name)) == (["id bigint", "n bigint"], commit)
        locations = sorted(partition["location"] for partition in catalog.partitions(name))
        assert locations == [f"file:{table.path}/oslo", f"file:{table.path}/rome"]
    catalog.relay.sent.clear()
    assert table.run("sync", "--to", catalog.name()).count("up to date") == 3
    assert not any(call in catalog.relay.sent for call in (catalog.ADD, catalog.DROP, catalog.UPDATE, catalog.LIST))
    table.run("check")


def test_each_commit_syncs_only_what_it_changed(catalog: Catalog, table: Table) -> None:
    table.create(ROWS, syncing(catalog))
    catalog.relay.sent.clear()
    commit = table.write("id,n,city 3,3,bern")
    assert (catalog.values(), last_synced(catalog)) == (["bern", "oslo", "rome"], commit)
    table.run("drop-partition", "rome")
    assert catalog.values() == ["bern", "oslo"]
    assert catalog.LIST not in catalog.relay.sent and b"oslo" not in catalog.relay.sent
    assert list(Path(table.path, "rome").glob("*.parquet")), "the catalog must delete no file"
    table.write("id,n,city 4,4,rome", "--op=insert-overwrite-table")
    assert catalog.values() == ["rome"]


def test_columns_follow_and_what_people_added_stays(catalog: Catalog, table: Table) -> None:
    table.create("id,note,n,city 1,a,1,oslo 2,b,2,rome")
    table.run("alter", syncing(catalog))
    catalog.annotate("t", "how many", {"team": "sales"})
    table.run("alter", "--drop-column=note")
    assert (catalog.columns(), catalog.entry()["comment"]) == (["id bigint", "n bigint"], "how many")
    table.write("id,n,city,price 3,3,bern,1.5")
    table.run("alter", "--rename-column=price=Cost", "--add-column=at=timestamp")
    assert catalog.columns() == ["id bigint", "n bigint", "cost double", "at timestamp"]
    parameters = catalog.entry()["parameters"]
    fields = json.loads(parameters["spark.sql.sources.schema.part.0"])["fields"][5:]
    assert [field["name"] for field in fields] == ["id", "n", "Cost", "at", "city"]
    assert (parameters["team"], fields[1]["metadata"]) == ("sales", {"comment": "how many"})


def test_a_wide_schema_is_split_for_spark_and_an_unpartitioned_table_has_no_keys(
    catalog: Catalog, table: Table
) -> None:
    names = [f"column_{n}" for n in range(150)]
    table.write(f"id,{','.join(names)} 1{',1' * 150}", "--key=id", syncing(catalog))
    commit = table.write(f"id,{','.join(names)} 2{',1' * 150}")
    parameters = catalog.entry()["parameters"]
    parts = [
        parameters[f"spark.sql.sources.schema.part.{n}"]
        for n in range(int(parameters["spark.sql.sources.schema.numParts"]))
    ]
    assert max(map(len, parts)) == 4000 and [it["name"] for it in json.loads("".join(parts))["fields"][6:]] == names
    assert (catalog.entry()["keys"], catalog.values(), last_synced(catalog)) == ([], [], commit)


def test_a_restore_brings_back_partitions_and_columns(catalog: Catalog, table: Table) -> None:
    first = table.create(ROWS, syncing(catalog))
    table.write("id,n,city,note 3,3,bern,x")
    table.run("drop-partition", "oslo")
    table.run("restore", first)
    assert (catalog.values(), catalog.columns(), last_synced(catalog)) == (
        ["oslo", "rome"],
        ["id bigint", "n bigint"],
        first,
    )
    catalog.relay.sent.clear()
    table.write("id,n,city 4,4,kyiv")
    assert catalog.values() == ["kyiv", "oslo", "rome"] and catalog.LIST not in catalog.relay.sent


def test_an_outage_is_a_warning_and_the_next_commit_catches_up(catalog: Catalog, table: Table) -> None:
    table.create(ROWS, syncing(catalog))
    catalog.relay.is_down = True
    for command in (["write", "-"], ["drop-partition", "rome"]):
        status, _, errors = table.outcome(*command, rows="id,n,city 3,3,bern")
        assert status == 0 and errors.count(f"the sync to {catalog.name()} failed") == 1, errors
    assert catalog.name() in table.fails("sync")
    assert catalog.values() == ["oslo", "rome"]
    catalog.relay.is_down = False
    table.write("id,n,city 4,4,kyiv")
    assert catalog.values() == ["bern", "kyiv", "oslo"]


def test_a_catalog_that_hangs_holds_a_commit_only_for_the_timeout(catalog: Catalog, table: Table) -> None:
    table.create(ROWS, syncing(catalog))
    with catalog.relay.holding(catalog.ADD):
        status, _, errors = table.outcome(
            "write", "-", "--set=drawstring.sync.timeout.ms=1000", rows="id,n,city 3,3,bern"
        )
    assert status == 0 and "drawstring.sync.timeout.ms" in errors
    assert "bern" in table.run("read")
    table.run("sync")
    assert catalog.values() == ["bern", "oslo", "rome"]


def test_a_further_name_is_not_synced_to_by_itself(catalog: Catalog, table: Table) -> None:
    table.create(ROWS, "--type=mor", syncing(catalog))
    assert "sync to t" in table.fails("sync", "--to", catalog.name("t_ro"))
    assert catalog.tables() == ["t", "t_ro", "t_rt"] and catalog.entry("t_ro")["formats"][0] == BASE_FILES


def test_the_last_synced_commit_may_have_been_archived(catalog: Catalog, table: Table) -> None:
    short = [
        "--set=hoodie.keep.min.commits=2",
        "--set=hoodie.keep.max.commits=3",
        "--set=hoodie.clean.commits.retained=1",
    ]
    first = table.create(ROWS, *short, "--set=hoodie.metadata.enable=false")
    table.run("sync", "--to", catalog.name())
    table.write("id,n,city 3,3,bern", "--set=hoodie.metadata.enable=false")
    table.run("drop-partition", "rome", "--set=hoodie.metadata.enable=false")
    for n in range(6):
        table.write(f"id,n,city 1,{n},oslo", "--set=hoodie.metadata.enable=false")
    assert not list(Path(table.path, ".hoodie/timeline").glob(f"{first}*"))
    table.run("sync", "--to", catalog.name())
    assert catalog.values() == ["bern", "oslo"]


def test_a_table_made_anew_replaces_its_own_entries(catalog: Catalog, table: Table) -> None:
    table.create(ROWS, "--type=mor", syncing(catalog))
    shutil.rmtree(table.path)
    table.create("id,n,city 1,one,bern 2,two,oslo", "--type=cow", syncing(catalog))
    assert (catalog.tables(), catalog.values(), catalog.columns()) == (
        ["t"],
        ["bern", "oslo"],
        ["id bigint", "n string"],
    )
    assert {it["formats"][0] for it in [catalog.entry(), *catalog.partitions()]} == {BASE_FILES}
    shutil.rmtree(table.path)
    table.write("id,year 1,2024", "--key=id", "--partition-by=year", syncing(catalog))
    assert (catalog.entry()["keys"], catalog.values()) == (["year bigint"], ["2024"])
    assert "2024" in table.run("read")


def test_another_tables_name_is_never_taken(catalog: Catalog, table: Table, tmp_path: Path) -> None:
    table.create(ROWS, "--type=mor")
    catalog.create_text_table("t_rt", f"file:{table.path}")
    assert "t_rt belongs to something that is not a Hudi table" in table.fails("sync", "--to", catalog.name())
    assert catalog.tables() == ["t_rt"]
    table.run("alter", f"--set=drawstring.sync.to={catalog.name('u')}")
    before = catalog.entry("u")
    copy = Table(shutil.copytree(table.path, tmp_path / "t2"), table.environment)
    status, _, errors = copy.outcome("write", "-", rows="id,n,city 3,3,bern")
    assert status == 0 and f"belongs to the Hudi table at file:{table.path}," in errors
    assert (catalog.entry("u"), catalog.values("u")) == (before, ["oslo", "rome"])


def test_a_slow_drop_does_not_hide_a_partition_that_was_written_again(catalog: Catalog, table: Table) -> None:
    table.create(ROWS, syncing(catalog))
    with catalog.relay.holding(catalog.DROP) as wait:
        slow = table.start("drop-partition", "rome")
        wait()
        commit = table.write("id,n,city 3,3,rome")
    assert ended(slow)[::2] == (0, "")
    assert (catalog.values(), last_synced(catalog)) == (["oslo", "rome"], commit)


@pytest.mark.parametrize("call", ["ADD", "UPDATE"])
def test_a_slow_sync_does_not_bring_back_old_columns(catalog: Catalog, table: Table, call: str) -> None:
    table.create(ROWS, syncing(catalog))
    with catalog.relay.holding(getattr(catalog, call)) as wait:
        slow = table.start("write", "-", rows="id,n,city 3,3,bern")
        wait()
        table.write("id,n,city,note 4,4,kyiv,x")
        commit = table.report("drop-partition", "bern")["instant"]
    assert ended(slow)[::2] == (0, "")
    assert (catalog.values(), catalog.columns()[-1], last_synced(catalog)) == (
        ["kyiv", "oslo", "rome"],
        "note string",
        commit,
    )


def test_writers_that_all_sync_first_at_once_leave_every_partition(catalog: Catalog, table: Table) -> None:
    table.create(ROWS, "--type=mor")
    writers = [table.start("write", "-", syncing(catalog), rows=f"id,n,city {n},1,c{n}") for n in range(10, 14)]
    assert [ended(writer)[::2] for writer in writers] == [(0, "")] * 4
    for name in ("t", "t_ro", "t_rt"):
        assert catalog.values(name) == ["c10", "c11", "c12", "c13", "oslo", "rome"]


def test_values_stay_text(catalog: Catalog, table: Table, tmp_path: Path) -> None:
    cities = ["a/b", 'it\'s "x" or 1=1', "50%2F", "é:*?[x]", None]
    file = tmp_path / "rows.jsonl"
    file.write_text("".join(json.dumps({"id": n, "city": city}) + "\n" for n, city in enumerate(cities)))
    styles = [
        f"--set=hoodie.datasource.write.{it}=true" for it in ("hive_style_partitioning", "partitionpath.urlencode")
    ]
    table.run("write", file, "--key=id", "--partition-by=city", *styles, syncing(catalog))
    assert catalog.values() == sorted(city or "__HIVE_DEFAULT_PARTITION__" for city in cities)
    folders = [Path(partition["location"].removeprefix("file:")) for partition in catalog.partitions()]
    assert all(list(folder.glob("*.parquet")) for folder in folders)
    assert "up to date" in table.run("sync", "--full")
    table.run("drop-partition", *(folder.name for folder in folders))
    assert catalog.values() == []


def test_folders_that_do_not_give_the_values_become_the_key(catalog: Catalog, table: Table) -> None:
    table.write("id,land,size 1,no,1.5", "--key=id", "--partition-by=land,size", syncing(catalog))
    table.write("id,land,size 2,ch,2.5")
    assert (catalog.entry()["keys"], catalog.values()) == (["hudi_partition_path string"], ["ch/2.5", "no/1.5"])
    assert catalog.columns() == ["id bigint", "land string", "size double"]


def test_a_full_sync_mends_what_was_edited_by_hand(catalog: Catalog, table: Table) -> None:
    table.create(ROWS, syncing(catalog))
    catalog.drop_partition("t", "rome")
    assert table.report("sync", "--full")[0]["partitions_added"] == 1
    assert catalog.values() == ["oslo", "rome"]


def test_a_table_opens_by_its_name(catalog: Catalog, table: Table) -> None:
    table.create(ROWS, syncing(catalog))
    named, absent = (Table(catalog.name(name), table.environment) for name in ("t", "absent"))
    named.write("id,n,city 3,3,bern")
    named.run("check")
    assert sorted(named.run("read", "--format=csv").split()) == ["1,1,oslo", "2,2,rome", "3,3,bern", "id,n,city"]
    query = Table("SELECT sum(n) AS total FROM t", table.environment)
    assert query.run("sql", f"--table=t={catalog.name()}", "--format=csv").split() == ["total", "6"]
    assert "the catalog has no table" in absent.fails("read")
    assert "create the table at a path" in absent.fails("write", "-", "--key=id", rows=ROWS)
    catalog.create_text_table("text", f"file:{table.path}")
    assert "not listed as a Hudi table" in Table(catalog.name("text"), table.environment).fails("read")
