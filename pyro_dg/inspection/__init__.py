"""Reading a method's sites and a run's terms: tables, diagnoses, figures and the report."""
