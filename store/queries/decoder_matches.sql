-- The median, over one suite's features, of the highest Pearson correlation with a decoder row of the other.
select artifact, model, from_suite || ' to ' || to_suite as suites, layer,
       median(correlation) as best_match
from decoder_matches
group by all
order by model, suites, layer
