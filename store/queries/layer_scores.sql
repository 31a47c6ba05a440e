-- Multilinguality and separability per layer. `floor` is the least that the first can be.
unpivot (
    select artifact, model, suite, layer, multilinguality, separability, floor, selected
    from layer_scores
)
on multilinguality, separability, floor into name measure value share
order by model, suite, layer
