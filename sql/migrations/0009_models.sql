-- What the gate needs to judge a model again. `held_out_share` of the people were kept out of its training rows.
ALTER TABLE models ADD COLUMN onset_window TIMESTAMP;
ALTER TABLE models ADD COLUMN held_out_share DOUBLE DEFAULT 0;
ALTER TABLE models ADD COLUMN accepted_inputs VARCHAR[] DEFAULT [];

-- `outcome` can also be 'held': these inputs had broken, and `reason` says how and for whom.
ALTER TABLE retrainings ADD COLUMN broken_inputs VARCHAR[] DEFAULT [];
ALTER TABLE retrainings ADD COLUMN reason VARCHAR;
