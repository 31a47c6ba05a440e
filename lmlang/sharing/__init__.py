"""SAEs to and from sae-lens folders, the Hub, and published releases."""
