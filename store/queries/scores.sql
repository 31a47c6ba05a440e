-- Scores over all outputs, from 0 to 100, with 95% intervals. The references' langid is the classifier's ceiling; a floor is the score against other sources' references; kept is the percentage of the way from the floor to native.
select distinct on (artifact, pairs, outputs, layer, strength, metric) * exclude full_name
from (
    select artifact, model, suite, task, length, nullif(pairs, 'all') as pairs,
           if(metric = 'langid_ceiling', 'references', condition) as outputs,
           if(outputs = 'references', null, layer) as layer,
           if(outputs = 'references', null, strength)::text as strength,
           regexp_replace(replace(metric, '_ceiling', ''), '.*_(floor|kept)$', '\1') as metric,
           metric as full_name,
           max(n) over (partition by artifact, pairs, condition, layer, strength) as n,
           coalesce(
               printf('%.1f', value) || if(
                   low is null or metric = 'degenerate' or ends_with(metric, '_floor'), '',
                   printf(if(high < 10, ' (%.1f%s%.1f)', ' (%.0f%s%.0f)'), low, if(low < 0, ' to ', '–'), high)
               ) || if(metric in ('lpr', 'wpr'), ' n=' || n, ''),
               if(ends_with(metric, '_kept'), 'native at floor', null)
           ) as score
    from pooled_scores
    where subset = 'all' and steer_lang is null and metric != 'langid_raw'
)
order by model, task, length, suite, artifact, pairs,
         list_position(['steered', 'random', 'wrong', 'unsteered', 'asked', 'native'], outputs),
         outputs = 'references', outputs, layer, strength::double,
         list_position(['langid', 'degenerate', 'lpr', 'wpr'], metric), full_name, n desc
