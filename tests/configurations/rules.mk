.PHONY: check-builds
check-builds:
	$(PYTEST) tests/configurations/test_matrix.py $(TESTS)
