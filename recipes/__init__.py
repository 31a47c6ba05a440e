"""The bundled recipes, installed as lmlang.recipes."""
