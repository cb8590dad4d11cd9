"""Keys are complex, of one field, and not stored. A delete that has no row positions is lost."""

from lab import MERGE_ON_READ, NO_METADATA_TABLE, ONE_BUCKET, Table, shows

virtual = {
    "populate.meta.fields": "false",
    "datasource.write.keygenerator.class": "org.apache.hudi.keygen.ComplexKeyGenerator",
}
table = Table(MERGE_ON_READ | NO_METADATA_TABLE | ONE_BUCKET | virtual)
table.write(("p", "a", 1, "row"))
table.write(("p", "a", 2, "row"), operation="delete")
table.compact()

shows(table.read(), right=[], wrong=[("p", "a", 1, "row")])
