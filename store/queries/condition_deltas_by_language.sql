-- One condition less another in each language, with paired 95% intervals. For a sweep over a task's pairs, see the table `condition_deltas`.
select artifact, model, suite, task, length, nullif(pairs, 'all') as pairs, steer_lang,
       condition || ' − ' || baseline as difference, coalesce(layer, baseline_layer) as layer,
       coalesce(strength, baseline_strength)::text as strength, metric,
       printf('%+.1f', delta) || coalesce(printf(' (%.1f, %.1f)', low, high), '') as score
from condition_deltas d
where steer_lang is not null and subset = 'all'
window run as (partition by artifact, model, suite, task, length)
qualify count(distinct steer_lang) over run > 1
    and (task = 'prompt' or count(distinct (d.layer, d.strength)) filter (condition = 'steered') over run <= 1)
order by model, task desc, length desc, suite, artifact, pairs, steer_lang, condition != 'steered',
         condition, baseline, layer, d.strength, baseline_strength,
         list_position(['langid', 'lpr', 'wpr'], metric), metric = 'degenerate', metric
