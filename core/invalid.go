package core

// An InvalidError refuses a request that could never succeed as it is. Nothing
// was changed, and its text is fit for the caller.
type InvalidError string

func (e InvalidError) Error() string { return string(e) }
