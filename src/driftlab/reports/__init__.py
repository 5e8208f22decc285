"""Every sentence that a user reads, and the terminal, HTML, CSV and JUnit views of results."""
