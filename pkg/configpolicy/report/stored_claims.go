package report

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/policyagent/policy-agent/api/v1"
	"github.com/policyagent/policy-agent/pkg/configpolicy/evaluate"
	"github.com/policyagent/policy-agent/pkg/configpolicy/remediate"
	"github.com/policyagent/policy-agent/pkg/kube/objects"
)

// conflictPattern matches the text that formatFailure returns for evaluate.PolicyConflict.
var conflictPattern = regexp.MustCompile(` \[([^\]]+)\](?: in namespace (\S+))? is contested: the object-template at index \[(\d+)\] ` +
	`of policy ([^/ ]+)/(\S+) disagrees about (?:whether it should exist|the field ([^;]+))`)

// DeriveClaims returns the claims of the enforcing policies among policies, as far as their stored statuses show them.
// The result has an entry for each enforcing policy that is not being deleted.
func DeriveClaims(policies []*objects.Object) map[objects.Key][]remediate.StoredClaim {
	claims, statuses := map[objects.Key][]remediate.StoredClaim{}, map[objects.Key]v1.ConfigurationPolicyStatus{}
	for _, policy := range policies {
		if !policy.Deleting && v1.RemediationAction(policy.Field("spec.remediationAction").Str).IsEnforce() {
			var status v1.ConfigurationPolicyStatus
			_ = json.Unmarshal([]byte(policy.Field("status").Raw), &status) // A field that fails to decode shows no claim.
			claims[policy.Key], statuses[policy.Key] = nil, status
		}
	}
	// These claims come first, because they have the template index that a conflict message needs.
	for _, status := range statuses {
		addConflictingClaims(claims, status)
	}
	for key, status := range statuses {
		claims[key] = append(claims[key], listRelatedClaims(status.RelatedObjects)...)
	}
	return claims
}

// listRelatedClaims returns a claim on the existence or the absence of each object in related.
func listRelatedClaims(related []v1.RelatedObject) (claims []remediate.StoredClaim) {
	mustNotHaveReasons := []string{
		GetRelatedReason(evaluate.Absent), GetRelatedReason(evaluate.Present),
		GetRelatedReason(evaluate.Deleted), GetRelatedReason(evaluate.DeleteFailed),
	}
	for _, object := range related {
		// Without properties, an object in conflict is either missing or forbidden. The other policy's status covers it.
		isAmbiguous := object.Reason == GetRelatedReason(evaluate.PolicyConflict) && object.Properties == nil
		if object.Reason != "" && !isAmbiguous {
			isProtectedFromDelete := object.Reason == GetRelatedReason(evaluate.DeletionProtected) && object.Properties == nil
			claims = append(claims, remediate.StoredClaim{
				ID:          remediate.GetRelatedObjectID(object),
				MustNotHave: isProtectedFromDelete || slices.Contains(mustNotHaveReasons, object.Reason),
			})
		}
	}
	return claims
}

// addConflictingClaims adds the claims of the policies that status names as conflicting. The status of such a policy
// lists no object for a template that fails.
func addConflictingClaims(claims map[objects.Key][]remediate.StoredClaim, status v1.ConfigurationPolicyStatus) {
	reason := GetRelatedReason(evaluate.PolicyConflict)
	conflictingByKey := map[objects.Key][]v1.RelatedObject{}
	for _, object := range status.RelatedObjects {
		if object.Reason == reason {
			key := remediate.GetRelatedObjectID(object).Key
			conflictingByKey[key] = append(conflictingByKey[key], object)
		}
	}
	for _, detail := range status.CompliancyDetails {
		if len(detail.Conditions) == 0 || !strings.Contains(detail.Conditions[0].Reason, reason) {
			continue
		}
		for _, match := range conflictPattern.FindAllStringSubmatch(detail.Conditions[0].Message, -1) {
			key, holder := objects.Key{Namespace: match[2], Name: match[1]}, objects.Key{Namespace: match[4], Name: match[5]}
			if _, isEnforcing := claims[holder]; !isEnforcing {
				continue
			}
			templateIndex, _ := strconv.Atoi(match[3])
			for _, object := range conflictingByKey[key] {
				claim := remediate.StoredClaim{ID: remediate.GetRelatedObjectID(object), Template: templateIndex, ConflictingField: match[6]}
				if object.Properties == nil {
					claims[holder] = append(claims[holder], claim) // It blocks a delete.
				}
				claim.MustNotHave = claim.ConflictingField == "" // It blocks a create, or else a patch.
				claims[holder] = append(claims[holder], claim)
			}
		}
	}
}
