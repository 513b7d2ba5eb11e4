package dynamo

import (
	"errors"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/gate/gate/core/store"
)

// An item's attributes. Their names count toward its size, and so its price.
const (
	KeyAttribute    = "pk"  // the partition key, a string
	ExpiryAttribute = "ttl" // epoch seconds, for DynamoDB's TTL

	revisionAttribute = "rev"
	dataAttribute     = "rec"
)

type item = map[string]types.AttributeValue

func text[T ~string](s T) types.AttributeValue { return &types.AttributeValueMemberS{Value: string(s)} }

func textOf(value types.AttributeValue) string {
	if s, ok := value.(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

func keyItem(key store.Key) item { return item{KeyAttribute: text(key)} }

func keyOf(it item) store.Key { return store.Key(textOf(it[KeyAttribute])) }

func itemOf(write store.Write) item {
	return item{
		KeyAttribute:      text(write.Key),
		revisionAttribute: text(write.Record.Revision),
		ExpiryAttribute:   &types.AttributeValueMemberN{Value: strconv.FormatInt(write.Record.ExpiresUnix(), 10)},
		dataAttribute:     &types.AttributeValueMemberB{Value: write.Record.Data},
	}
}

// recordOf reads an item. One that Gate would not have written comes back as a
// corrupt record, never as an absent or expired one: that would be a full allowance.
func recordOf(it item) store.Record {
	if len(it) == 0 {
		return store.Record{}
	}
	record := store.Record{Revision: store.Revision(textOf(it[revisionAttribute]))}
	if data, ok := it[dataAttribute].(*types.AttributeValueMemberB); ok {
		record.Data = data.Value
	}
	var dated bool
	record.Expires, dated = expiryOf(it[ExpiryAttribute])
	if dated && record.Exists() {
		return record
	}
	if !record.Exists() {
		record.Revision = store.Unreadable
	}
	// A later Gate may lay its items out differently, and they must be left alone.
	if _, err := record.Open(); !errors.Is(err, store.ErrNewerFormat) {
		record.Data = nil
	}
	return record
}

func expiryOf(value types.AttributeValue) (expires time.Time, ok bool) {
	number, ok := value.(*types.AttributeValueMemberN)
	if !ok {
		return store.Never, false
	}
	seconds, err := strconv.ParseInt(number.Value, 10, 64)
	if err != nil {
		return store.Never, false
	}
	return time.Unix(seconds, 0), true
}

// conditionFor is true of exactly the items that recordOf gives this revision.
func conditionFor(expect store.Revision) (condition string, values item) {
	const matches = revisionAttribute + " = :r"
	switch expect {
	case store.Absent:
		return "attribute_not_exists(" + KeyAttribute + ")", nil
	case store.Unreadable:
		return "attribute_exists(" + KeyAttribute + ") AND (NOT attribute_type(" + revisionAttribute + ", :s) OR " +
				revisionAttribute + " = :empty OR " + matches + ")",
			item{":s": text(types.ScalarAttributeTypeS), ":empty": text(""), ":r": text(expect)}
	default:
		return matches, item{":r": text(expect)}
	}
}
