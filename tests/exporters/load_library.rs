// Knows nothing of the model but its name. Prints what the library says of itself, then the margins of a row of ones.
use std::ffi::{c_char, c_int, CStr};

extern "C" {
    fn churn_n_features() -> c_int;
    fn churn_n_margins() -> c_int;
    fn churn_n_classes() -> c_int;
    fn churn_scratch_bytes() -> usize;
    fn churn_input_type() -> *const c_char;
    fn churn_feature_name(feature: c_int) -> *const c_char;
    fn churn_class_name(number: c_int) -> *const c_char;
    fn churn_n_categories(feature: c_int) -> c_int;
    fn churn_category_label(feature: c_int, code: c_int) -> *const c_char;
    fn churn_predict_raw_batch(rows: *const f64, n_rows: usize, out: *mut f64, scratch: *mut u8);
}

unsafe fn show(text: *const c_char) {
    print!("{}|", CStr::from_ptr(text).to_str().unwrap());
}

fn main() {
    unsafe {
        show(churn_input_type());
        for feature in 0..churn_n_features() {
            show(churn_feature_name(feature));
            (0..churn_n_categories(feature)).for_each(|code| show(churn_category_label(feature, code)));
            assert!(churn_category_label(feature, churn_n_categories(feature)).is_null());
        }
        (0..churn_n_classes()).for_each(|number| show(churn_class_name(number)));
        assert!(churn_class_name(-1).is_null() && churn_feature_name(churn_n_features()).is_null());

        let row = vec![1.0; churn_n_features() as usize];
        let mut margins = vec![0.0; churn_n_margins() as usize];
        let mut scratch = vec![0u8; churn_scratch_bytes()];
        churn_predict_raw_batch(row.as_ptr(), 1, margins.as_mut_ptr(), scratch.as_mut_ptr());
        print!("{:?}", margins);
    }
}
