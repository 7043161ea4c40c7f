.PHONY: check-values

check-values: all
	$(PYTEST) -m full -rP tests/values
