SCENARIOS = ["DecodeJSONExample"]  # in tests/graph/ops/test_equivalent_results.py
