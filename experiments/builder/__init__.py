"""The pages that make specs: the scenario and policy libraries, their editors, and the compare builder."""
