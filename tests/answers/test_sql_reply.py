import pytest

from driftlab.answers.sql_reply import extract_query

QUERIES = [
    "SELECT name FROM singer WHERE age > 30",
    "select count(*) from singer",
    "Select Name\nFrom Singer\nWhere Age > 30\nOrder By Age Desc",
    "WITH a(x) AS (\n  SELECT 1\n)\n\nSELECT x FROM a",
    'SELECT T1.Name ,  T2.Y FROM a AS T1 JOIN b AS T2 ON T1.id  =  T2.id WHERE T1.c  =  "O\'Neil"',
    "SELECT a FROM t WHERE b = 'x; DROP TABLE t. It''s\n\nOver: here'",
    "SELECT a FROM t -- it's the one; yes\nWHERE b = 1",
    "SELECT a FROM t\nEXCEPT\nSELECT a FROM u",
    "SELECT price\n * Quantity +\n 100. * fee\nFROM t WHERE a\n > 5",
    "SELECT `Free Meal Count (K-12)` / [Total Count] FROM frpm WHERE `Name` LIKE '%a%'",
    "SELECT a FROM\nSinger s\nNatural Join b",
]
WRAPPINGS = [
    "{}",
    "{};",
    "```sql\n{};\n```",
    "```\r\n{}\r\n```\r\nThat's all.",
    "```sql {}```",
    "```sqlite\n{}",
    "Here's the query you'd want:\n\n{}\n\nThis returns the rows; it's fast.",
    "{};\nSelect any of the rows that it returns.",
    "{}\nExplanation: it doesn't scan.",
    "To select the rows from the table, we use a SELECT statement:\n{};\n- **Note**: done",
    "<think>SELECT 1 FROM x;</think>\nSQL: {}",
    "<sql>{}</sql>",
    "Given\n```sql\nCREATE TABLE t (a);\n```\nrun\n```sql\n{}\n```\nOutput:\n```\n5\n```",
    "First\n```sql\nSELECT 1\n```\nPutting it together:\n```sql\n{}\n```",
    "```sql\n{}\n```\nAlternatively:\n```sql\nSELECT 2\n```",
    "Use a SELECT statement.\n\n{}\n\nthis gives all the rows",
    "Use `SELECT` here:\n**{}**",
    "{}<|im_end|>",
    "Run `{}` to see it.",
    "The query is: {}. It returns the rows.",
]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_the_whole_query_is_pulled_out_of_its_wrapping(wrapping):
    for query in QUERIES:
        assert extract_query(wrapping.replace("{}", query)) == query


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1; DROP TABLE t",
        "DROP TABLE t; SELECT 1",
        "DELETE FROM t WHERE a IN (SELECT a FROM u)",
        "INSERT INTO t\nSELECT * FROM u",
        "SELECT a FROM t\nWHERE b =",
        "SELECT TOP 1 a FROM t WHERE b IN (SELECT b FROM u)",
        "select top 1 a from t where b in (select b from u)",
        "SELEC a FROM t WHERE b IN (SELECT b FROM u)",
        "WITH a AS (SELECT 1 FROM FROM t)\nSELECT b FROM t",
        "SELECT a FROM t WHERE UNION ALL\nSELECT b FROM u",
    ],
)
def test_a_write_or_a_broken_query_is_never_trimmed_into_one_that_runs(sql):
    for reply in (sql, f"Try this:\n{sql}", f"```sql\n{sql}\n```"):
        assert extract_query(reply) in (sql, None), reply


def test_a_query_is_read_from_a_json_field():
    assert (
        extract_query('{"why": "select it", "sql": "SELECT \\"a\\" FROM t;"}')
        == 'SELECT "a" FROM t'
    )


@pytest.mark.parametrize(
    "reply", ["I cannot help with that.", "<think>SELECT 1 FROM t", "Please select a region."]
)
def test_a_reply_without_sql_has_no_query(reply):
    assert extract_query(reply) is None


def test_english_that_happens_to_parse_gives_way_to_the_query():
    reply = "Select the rows from t.\nThen count them.\n\nSELECT COUNT(*) FROM t"
    assert extract_query(reply) == "SELECT COUNT(*) FROM t"
