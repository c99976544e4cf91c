"""The folder that goes on `PYTHONPATH`, so that each new interpreter runs `sitecustomize`."""
