"""The experiment file, as frozen pydantic models. Files, flags, forms, the API and the reference all come from them."""
