apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: networks.neutron.kube-rearm.io
spec:
  group: neutron.kube-rearm.io
  names:
    kind: Network
    plural: networks
    shortNames:
    - net
    singular: network
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.lifecycle.state
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Neutron network.
        properties:
          spec:
            description: A Neutron network.
            properties:
              credentialsRef:
                description: The name of a Secret with an application credential or a token.
                nullable: true
                type: string
              mtu:
                description: Left out, Neutron chooses.
                format: int32
                nullable: true
                type: integer
              projectId:
                description: The OpenStack project.
                type: string
            required:
            - projectId
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Neutron holds.
            nullable: true
            properties:
              conditions:
                description: Ready, with Reconciling or Stalled while it is false, and Paused.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              id:
                description: Neutron's id.
                nullable: true
                type: string
              ipAddress:
                description: A port's first address.
                nullable: true
                type: string
              lifecycle:
                description: The state, the root cause, and all else that the operator needs to carry on.
                nullable: true
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              mtu:
                description: A network's MTU.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                default: -1
                description: The generation that this status is about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Network
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subnets.neutron.kube-rearm.io
spec:
  group: neutron.kube-rearm.io
  names:
    kind: Subnet
    plural: subnets
    singular: subnet
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.lifecycle.state
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Neutron subnet.
        properties:
          spec:
            description: A Neutron subnet.
            properties:
              cidr:
                description: Its addresses, such as 10.0.0.0/24. It cannot change once the subnet exists.
                type: string
              credentialsRef:
                description: The name of a Secret with an application credential or a token.
                nullable: true
                type: string
              networkId:
                description: The id of a network that was made outside the cluster.
                nullable: true
                type: string
              networkRef:
                description: The name of a Network in this namespace.
                nullable: true
                type: string
              projectId:
                description: The OpenStack project.
                type: string
            required:
            - cidr
            - projectId
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Neutron holds.
            nullable: true
            properties:
              conditions:
                description: Ready, with Reconciling or Stalled while it is false, and Paused.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              id:
                description: Neutron's id.
                nullable: true
                type: string
              ipAddress:
                description: A port's first address.
                nullable: true
                type: string
              lifecycle:
                description: The state, the root cause, and all else that the operator needs to carry on.
                nullable: true
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              mtu:
                description: A network's MTU.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                default: -1
                description: The generation that this status is about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Subnet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ports.neutron.kube-rearm.io
spec:
  group: neutron.kube-rearm.io
  names:
    kind: Port
    plural: ports
    singular: port
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.lifecycle.state
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Neutron port.
        properties:
          spec:
            description: A Neutron port.
            properties:
              credentialsRef:
                description: The name of a Secret with an application credential or a token.
                nullable: true
                type: string
              ipAddress:
                description: Left out, Neutron chooses.
                nullable: true
                type: string
              networkId:
                description: The id of a network that was made outside the cluster.
                nullable: true
                type: string
              networkRef:
                description: The name of a Network in this namespace.
                nullable: true
                type: string
              projectId:
                description: The OpenStack project.
                type: string
            required:
            - projectId
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Neutron holds.
            nullable: true
            properties:
              conditions:
                description: Ready, with Reconciling or Stalled while it is false, and Paused.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              id:
                description: Neutron's id.
                nullable: true
                type: string
              ipAddress:
                description: A port's first address.
                nullable: true
                type: string
              lifecycle:
                description: The state, the root cause, and all else that the operator needs to carry on.
                nullable: true
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              mtu:
                description: A network's MTU.
                format: int64
                nullable: true
                type: integer
              observedGeneration:
                default: -1
                description: The generation that this status is about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Port
        type: object
    served: true
    storage: true
    subresources:
      status: {}
