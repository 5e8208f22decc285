-- The sample database: 1,000 fictional transactions of 2024.
-- Integer arithmetic on a fixed seed gives the same rows in every version of SQLite.
CREATE TABLE transactions (
  id INTEGER PRIMARY KEY,
  date TEXT, -- YYYY-MM-DD
  region TEXT, -- North, South, East, West
  amount REAL,
  category TEXT -- card, fee, loan, payroll, wire
);

WITH RECURSIVE draws(id, x) AS (
  SELECT 0, 42
  UNION ALL
  SELECT id + 1, x * 48271 % 2147483647 FROM draws WHERE id < 1000
)
INSERT INTO transactions
SELECT
  id,
  date('2024-01-01', '+' || ((id - 1) * 366 / 1000) || ' days'),
  CASE WHEN x % 10 < 4 THEN 'North' WHEN x % 10 < 7 THEN 'South'
       WHEN x % 10 < 9 THEN 'East' ELSE 'West' END,
  (500 + x / 110 % 90000 * (1 + x / 10 % 11)) / 100.0,
  CASE WHEN x / 10 % 11 < 1 THEN 'fee' WHEN x / 10 % 11 < 5 THEN 'card'
       WHEN x / 10 % 11 < 8 THEN 'payroll' WHEN x / 10 % 11 < 10 THEN 'wire' ELSE 'loan' END
FROM draws
WHERE id > 0;
