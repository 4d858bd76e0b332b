"""Small seeded cohorts for the demo and the tests, written as WFDB or EDF files and read like real data."""
