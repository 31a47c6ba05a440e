-- Scores over all outputs, from 0 to 100, with 95% intervals. The references' langid is the classifier's ceiling; a floor is the score against other sources' references.
select distinct on (artifact, pairs, outputs, layer, strength, metric) * exclude full_name
from (
    select artifact, model, suite, task, length, nullif(pairs, 'all') as pairs,
           if(metric = 'langid_ceiling', 'references', condition) as outputs,
           if(outputs = 'references', null, layer) as layer,
           if(outputs = 'references', null, strength)::text as strength,
           if(ends_with(metric, '_floor'), 'floor', replace(metric, '_ceiling', '')) as metric,
           metric as full_name,
           max(n) over (partition by artifact, pairs, condition, layer, strength) as n,
           printf('%.1f', value) || if(
               low is null or metric = 'degenerate' or ends_with(metric, '_floor'), '',
               printf(if(high < 10, ' (%.1f–%.1f)', ' (%.0f–%.0f)'), low, high)
           ) as score
    from pooled_scores
    where subset = 'all' and steer_lang is null and metric != 'langid_raw'
)
order by model, task, length, suite, artifact, pairs,
         list_position(['steered', 'random', 'unsteered', 'asked'], outputs), outputs = 'references',
         outputs, layer, strength::double, metric != 'langid', metric != 'degenerate',
         full_name, n desc
