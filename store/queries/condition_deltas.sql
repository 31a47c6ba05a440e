-- One condition less another on the same sources, over all outputs, with paired 95% intervals. An interval that excludes 0 is a clear difference.
select artifact, model, suite, task, length, nullif(pairs, 'all') as pairs,
       condition || ' − ' || baseline as difference, coalesce(layer, baseline_layer) as layer,
       coalesce(strength, baseline_strength)::text as strength, metric,
       printf('%+.1f', delta) || coalesce(printf(' (%.1f, %.1f)', low, high), '') as score
from condition_deltas d
where steer_lang is null and subset = 'all'
order by model, task desc, length desc, suite, artifact, pairs, condition != 'steered', condition,
         baseline, layer, d.strength, baseline_strength,
         list_position(['langid', 'lpr', 'wpr'], metric), metric = 'degenerate', metric
