-- Retrained regression and multiclass models. `class_name` is the class that a model must improve, or a check is about.
ALTER TABLE models ADD COLUMN task VARCHAR DEFAULT 'binary';
ALTER TABLE models ADD COLUMN class_name VARCHAR;
ALTER TABLE models ADD COLUMN rmse_before DOUBLE;
ALTER TABLE models ADD COLUMN rmse_after DOUBLE;
ALTER TABLE model_checks ADD COLUMN class_name VARCHAR;
