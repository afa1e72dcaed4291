"""The books of the judge, which runs elsewhere: its work, budget, rules and calibrations."""
