"""The bundled queries, installed as lmlang.queries."""
