"""The results as JSON, with their wording, and their terminal, HTML, CSV and JUnit views."""
