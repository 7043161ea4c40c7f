.PHONY: check-builds
check-builds:
	$(PYTEST) tests/configurations/test_matrix.py tests/library/test_install.py \
		tests/library/test_self.py::test_every_port $(TESTS)
