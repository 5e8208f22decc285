"""Results for people: terminal, HTML, CSV and JUnit. Users' text stays text in each."""
